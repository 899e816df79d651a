//! The command line's grammar.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use cubekv::Fallback;

use super::output::Format;

const FIRST_STEPS: &str = "\
First steps:
  cubekv init orders.csv shops.csv > cube.toml    guess a definition, and look it over
  cubekv build cube.toml                          again whenever the files change
  cubekv query \"select count(*) from orders\"
  cubekv serve                                    then open http://127.0.0.1:7070";

/// Pre-aggregates a star schema into cuboids in RocksDB, and looks them up.
#[derive(Parser)]
#[command(version, after_help = FIRST_STEPS)]
pub struct Arguments {
    /// The folder that holds the cubes
    #[arg(long, global = true, env = "CUBEKV_STORE", default_value = "cubekv-store", value_name = "DIR")]
    pub store: PathBuf,
    /// How results are printed
    #[arg(long, global = true, value_enum, default_value_t = Format::Table, ignore_case = true)]
    pub format: Format,
    /// Leave these queries out of the store's query log
    #[arg(long, global = true)]
    pub no_log: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Generate TPC-DS store sales, build a cube of them, and time some lookups
    Demo {
        /// The TPC-DS scale factor; 1 is 2.9 million sales
        #[arg(long, default_value_t = 1.0, value_name = "N")]
        scale: f64,
        /// Keep the data, the definition and the store in this folder
        #[arg(long, value_name = "DIR")]
        keep: Option<PathBuf>,
    },
    /// List a definition's cuboids, without reading data
    Plan {
        #[arg(value_name = "CUBE.toml")]
        definition: PathBuf,
    },
    /// Build a cube, or bring it up to date with its definition and its files
    Build(BuildArguments),
    /// Print one cell's measures, or no row if there is no such cell
    Get {
        cube: String,
        /// A dimension's value; DIM=\N is NULL
        #[arg(value_name = "DIM=VALUE", value_parser = pair)]
        key: Vec<(String, String)>,
        /// The measures to print [default: all]
        #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
        measures: Option<Vec<String>>,
    },
    /// Print the measures, grouped by some dimensions
    Scan(ScanArguments),
    /// Run SQL statements, or open a prompt if there are none
    Query {
        /// The statements; - reads them from standard input
        sql: Option<String>,
        /// Write the rows to a .csv, .json or .parquet file
        #[arg(long, value_name = "FILE", requires = "sql")]
        output: Option<PathBuf>,
        #[command(flatten)]
        settings: SqlSettings,
    },
    /// Run a query, and say what it read or why each cube was passed over
    Explain {
        /// The query; - reads it from standard input
        sql: String,
        #[command(flatten)]
        settings: SqlSettings,
    },
    /// Print a query as another engine's SQL over the raw tables
    Rewrite {
        /// The query; - reads it from standard input
        sql: String,
        /// hive, spark, postgres or duckdb
        #[arg(long, value_name = "NAME")]
        dialect: cubekv::Dialect,
    },
    /// Answer PostgreSQL clients and HTTP, and show the cubes in a web page
    Serve(super::serve::Arguments),
    /// Print the cells and bytes of each cuboid
    Stats { cube: String },
    #[command(flatten)]
    Lab(super::lab::Command),
    /// List the store's cubes
    List,
    /// Remove a cube
    Drop { cube: String },
    /// List a cube's segments, and say which are out of date
    Segments { cube: String },
    /// Merge a cube's segments into one
    Merge(MergeArguments),
    /// Check a cube's checksums, and each cuboid against its parent
    Verify {
        cube: String,
        /// Also aggregate the source files again, and compare
        #[arg(long)]
        sources: bool,
    },
    /// Copy cubes to another folder, which is then a store too
    Backup {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// The cubes to copy [default: all, and the store's tables]
        cubes: Vec<String>,
    },
    /// Copy cubes back from a backup
    Restore {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// The cubes to copy [default: all, and the backup's tables]
        cubes: Vec<String>,
        /// Put them in place of any of their names
        #[arg(long)]
        replace: bool,
    },
    /// Send cubes to object storage, for replicas to follow
    Publish {
        /// s3://BUCKET/PATH, or a folder
        url: String,
        /// The cubes to send [default: all]
        cubes: Vec<String>,
        /// Remove from there the cubes that this store lacks
        #[arg(long)]
        prune: bool,
    },
    /// Make the store a replica of what is published, as `serve --follow` does all the time
    Fetch {
        /// s3://BUCKET/PATH, or a folder
        url: String,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Run one task of a build on Spark
    #[command(hide = true)]
    Task {
        job: PathBuf,
        number: usize,
        #[command(flatten)]
        settings: WriteSettings,
    },
    /// Write all the cells of one cuboid
    Export {
        cube: String,
        /// The cuboid's dimensions [default: all]
        #[arg(long, value_delimiter = ',', value_name = "DIM,...")]
        by: Option<Vec<String>>,
        /// The cuboid's id, in place of its dimensions
        #[arg(long, value_name = "ID", conflicts_with = "by")]
        cuboid: Option<u64>,
        /// A .csv, .json or .parquet file [default: standard output]
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct BuildArguments {
    #[arg(value_name = "CUBE.toml")]
    pub definition: PathBuf,
    /// Remove the rows of files that are gone, unless their table expires
    #[arg(long)]
    pub prune: bool,
    /// Build every segment from the files, even if nothing has changed
    #[arg(long)]
    pub rebuild: bool,
    /// What the rows of an overwritten file do, in a table that expires
    #[arg(long, value_enum, ignore_case = true)]
    pub overwritten: Option<Meaning>,
    /// Leave segments with expired files as they are, though a lookup table or an option has changed
    #[arg(long)]
    pub keep_history: bool,
    /// Warn if a new cube will take more than this, as in 20GB [default: the disk's free space]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub disk: Option<usize>,
    /// The socket of tools/spark/build.py
    #[arg(long, hide = true)]
    pub cluster: Option<PathBuf>,
    #[command(flatten)]
    pub settings: WriteSettings,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Meaning {
    /// They stand in place of the earlier file's
    Replace,
    /// They count as well as the earlier file's
    Add,
}

#[derive(Args)]
pub struct MergeArguments {
    pub cube: String,
    /// Leave the segments that end by this date or time
    #[arg(long, value_name = "TIME")]
    pub from: Option<String>,
    /// Leave the segments that start at this date or time, or later
    #[arg(long, value_name = "TIME")]
    pub until: Option<String>,
    #[command(flatten)]
    pub settings: WriteSettings,
}

#[derive(Args, Default)]
pub struct WriteSettings {
    /// List what would be done, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The threads to compute on [default: one per core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Spill to disk to stay within this, as in 512MB [default: two thirds of the machine's memory]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory: Option<usize>,
}

#[derive(Args)]
pub struct SqlSettings {
    /// Fail rather than read a fact table's files
    #[arg(long)]
    pub cube_only: bool,
    /// Answer from cubes even if their source files have changed
    #[arg(long)]
    pub as_built: bool,
    /// The memory that a query on source files may take, as in 512MB or 4GB
    #[arg(long, default_value = "4GB", value_name = "SIZE", value_parser = size)]
    pub memory: usize,
    #[command(flatten)]
    pub fallback: FallbackArguments,
}

#[derive(Args)]
pub struct FallbackArguments {
    /// Send the queries that need fact files to Hive or Spark SQL, at jdbc:hive2://HOST:PORT/DATABASE
    #[arg(long, env = "CUBEKV_FALLBACK", hide_env_values = true, value_name = "URL")]
    fallback: Option<String>,
    /// The fallback's SQL: hive or spark
    #[arg(long, env = "CUBEKV_FALLBACK_DIALECT", default_value = "hive", value_name = "NAME")]
    fallback_dialect: cubekv::Dialect,
    /// The client that sends them
    #[arg(long, env = "CUBEKV_BEELINE", default_value = "beeline", value_name = "PROGRAM")]
    beeline: PathBuf,
}

impl FallbackArguments {
    pub fn endpoint(&self) -> cubekv::Result<Option<Fallback>> {
        let endpoint = |url| Ok(Fallback::new(url, self.fallback_dialect)?.beeline(&self.beeline));
        self.fallback.as_deref().filter(|url| !url.is_empty()).map(endpoint).transpose()
    }
}

pub fn size(text: &str) -> Result<usize, &'static str> {
    let text = text.to_ascii_uppercase();
    let units = [("KB", 10), ("MB", 20), ("GB", 30), ("TB", 40)].into_iter();
    let mut sizes = units.filter_map(|(unit, shift)| {
        text.strip_suffix(unit)?.trim().parse::<usize>().ok()?.checked_mul(1 << shift)
    });
    sizes.next().ok_or("write a whole number and KB, MB, GB or TB")
}

#[derive(Args)]
pub struct ScanArguments {
    pub cube: String,
    /// The dimensions to group by
    #[arg(long, value_delimiter = ',', value_name = "DIM,...")]
    pub by: Vec<String>,
    /// A SQL condition on the dimensions
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    pub conditions: Vec<String>,
    /// The measures to print [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
    pub measures: Option<Vec<String>>,
    /// The columns to sort by, as in "revenue desc,city" [default: the dimensions]
    #[arg(long, value_delimiter = ',', value_name = "COLUMN,...")]
    pub order_by: Vec<String>,
    /// The most rows to print
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// Show each cell's rowkey: cuboid id, shard and columns, in hex
    #[arg(long)]
    pub keys: bool,
}

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("it needs a name, `=` and a value")
}
