//! The catalog's tables that have rows, made from a store's tables and cubes.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemTable, MemoryCatalogProvider, MemoryCatalogProviderList,
    MemorySchemaProvider, SchemaProvider,
};
use datafusion::common::ScalarValue;
use datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_pg_catalog::pg_catalog::{PG_CATALOG_TABLES, PgCatalogSchemaProvider, PgCatalogStaticTables};
use pgwire::api::Type;

use crate::error::Result;
use crate::lookup::loaded;
use crate::server::pg::rows::{modifier_of, type_of};
use crate::sql::Listed;

/// The name of the one database, and of the owner of all in it.
pub const DATABASE: &str = "cubekv";
/// The tables of `pg_catalog` that have rows, in the order in which they are made.
pub const FILLED: [&str; 6] =
    ["pg_attribute", "pg_class", "pg_database", "pg_namespace", "pg_tables", "pg_type"];
const FIRST_OID: i32 = 16_384;
/// Where the tables begin that can be named only with their schema.
pub const FIRST_HIDDEN_OID: i32 = 1 << 24;
const CATALOG_OID: i32 = 11;
const OWNER_OID: i32 = 10;

type Tables = Vec<(&'static str, Arc<MemTable>)>;

static CONSTANT: OnceLock<Tables> = OnceLock::new();

/// PostgreSQL's own types, and every table that is not filled, without rows.
fn constant() -> Result<Tables> {
    let (stock, none) = (Arc::new(PgCatalogStaticTables::try_new()?), MemoryCatalogProviderList::new());
    let mut tables = vec![("pg_type", stock.pg_type.try_into_memtable()?)];
    let all = PgCatalogSchemaProvider::try_new(
        Arc::new(none) as Arc<dyn CatalogProviderList>,
        stock,
        EmptyContextProvider,
    )?;
    for &name in PG_CATALOG_TABLES.iter().filter(|name| !FILLED.contains(name)) {
        if let Some(table) = all.build_table_by_name(name)? {
            tables.push((name, Arc::new(MemTable::try_new(table.schema(), vec![Vec::new()])?)));
        }
    }
    Ok(tables)
}

/// `null` gives the column its type even if it has no rows. `iter_to_array` is a megabyte of code for
/// each type of iterator, so this must not be generic.
fn column(null: ScalarValue, mut values: Vec<ScalarValue>) -> Result<ArrayRef> {
    values.push(null);
    let rows = values.len() - 1;
    Ok(ScalarValue::iter_to_array(values)?.slice(0, rows))
}

/// A table with a row for each of `$rows`, which `$row` matches.
macro_rules! table {
    ($row:pat in $rows:expr; $($column:ident: $kind:ty = $value:expr),* $(,)?) => {{
        let columns = [$({
            #[allow(unused_variables)]
            let values = $rows.iter().map(|$row| ScalarValue::from(Option::<$kind>::from($value)));
            (stringify!($column), column(None::<$kind>.into(), values.collect())?, true)
        }),*];
        let rows = RecordBatch::try_from_iter_with_nullable(columns)?;
        Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?)
    }};
}

pub fn catalog(listed: &[Listed]) -> Result<Arc<dyn CatalogProviderList>> {
    let mut schemas = vec![(CATALOG_OID, "pg_catalog"), (FIRST_OID - 1, "default")];
    let (mut tables, mut columns) = (Vec::new(), Vec::new());
    for (nth, table) in (0..).zip(listed) {
        let known = schemas.iter().find(|(_, name)| *name == table.schema).map(|&(oid, _)| oid);
        let schema = known.unwrap_or(FIRST_OID - schemas.len() as i32);
        schemas.extend(known.is_none().then_some((schema, table.schema.as_str())));
        let oid = nth + if table.schema == "default" { FIRST_OID } else { FIRST_HIDDEN_OID };
        tables.push((oid, schema, table));
        for (at, field) in (1_i32..).zip(table.columns.fields()) {
            let kind = type_of(field).unwrap_or(Type::TEXT);
            columns.push((oid, table, at, field.name().as_str(), kind, modifier_of(field.data_type())));
        }
    }
    let own = [
        table! { (oid, _, at, name, kind, modifier) in columns;
            attrelid: i32 = *oid, attname: &str = *name, attnum: i32 = *at, atttypid: i32 = kind.oid() as i32,
            atttypmod: i32 = *modifier, attlen: i32 = -1, attndims: i32 = 0, attcollation: i32 = 0,
            attnotnull: bool = false, atthasdef: bool = false, attisdropped: bool = false,
            attidentity: &str = "", attgenerated: &str = "", attstorage: &str = "p", attcompression: &str = "",
            attstattarget: i32 = -1,
        },
        table! { (oid, schema, table) in tables;
            oid: i32 = *oid, relname: &str = &*table.name, relnamespace: i32 = *schema, relkind: &str = "r",
            relnatts: i32 = table.columns.fields().len() as i32, relowner: i32 = OWNER_OID, relam: i32 = 0,
            reltype: i32 = 0, reloftype: i32 = 0, reltablespace: i32 = 0, reltoastrelid: i32 = 0,
            relchecks: i32 = 0, reltuples: f32 = -1.0, relpersistence: &str = "p", relreplident: &str = "d",
            relhasindex: bool = false, relhasrules: bool = false, relhastriggers: bool = false,
            relhassubclass: bool = false, relrowsecurity: bool = false, relforcerowsecurity: bool = false,
            relispartition: bool = false, relpartbound: &str = None, reloptions: &str = None, relacl: &str = None,
        },
        table! { name in [DATABASE];
            oid: i32 = 1, datname: &str = *name, datdba: i32 = OWNER_OID, encoding: i32 = 6,
            datcollate: &str = "C", datctype: &str = "C", datlocprovider: &str = "c", daticulocale: &str = None,
            datistemplate: bool = false, datallowconn: bool = true, datacl: &str = None,
        },
        table! { (oid, name) in schemas; oid: i32 = *oid, nspname: &str = *name, nspowner: i32 = OWNER_OID },
        table! { table in listed;
            schemaname: &str = &*table.schema, tablename: &str = &*table.name, tableowner: &str = DATABASE,
        },
    ];
    let decimal = |modifier: i32| (modifier >= 0).then_some(modifier - 4);
    let standard = [
        table! { (_, name) in schemas; catalog_name: &str = DATABASE, schema_name: &str = *name },
        table! { table in listed;
            table_catalog: &str = DATABASE, table_schema: &str = &*table.schema,
            table_name: &str = &*table.name, table_type: &str = "BASE TABLE",
        },
        table! { (_, table, at, name, kind, modifier) in columns;
            table_catalog: &str = DATABASE, table_schema: &str = &*table.schema, table_name: &str = &*table.name,
            column_name: &str = *name, ordinal_position: i32 = *at, column_default: &str = None,
            is_nullable: &str = "YES", data_type: &str = standard_name(kind), udt_name: &str = kind.name(),
            numeric_precision: i32 = decimal(*modifier).map(|packed| packed >> 16),
            numeric_scale: i32 = decimal(*modifier).map(|packed| packed & 0xffff),
        },
    ];
    let (all, database) = (MemoryCatalogProviderList::new(), MemoryCatalogProvider::new());
    let own = FILLED.into_iter().zip(own).chain(loaded(&CONSTANT, constant)?.iter().cloned());
    let standard = ["schemata", "tables", "columns"].into_iter().zip(standard);
    for (name, tables) in [("pg_catalog", Tables::from_iter(own)), ("information_schema", standard.collect())]
    {
        let schema = MemorySchemaProvider::new();
        for (name, table) in tables {
            schema.register_table(name.to_owned(), table)?;
        }
        database.register_schema(name, Arc::new(schema))?;
    }
    all.register_catalog(DATABASE.to_owned(), Arc::new(database));
    Ok(Arc::new(all))
}

fn standard_name(kind: &Type) -> &str {
    match *kind {
        Type::BOOL => "boolean",
        Type::INT2 => "smallint",
        Type::INT4 => "integer",
        Type::INT8 => "bigint",
        Type::FLOAT4 => "real",
        Type::FLOAT8 => "double precision",
        Type::TIME => "time without time zone",
        Type::TIMESTAMP => "timestamp without time zone",
        Type::TIMESTAMPTZ => "timestamp with time zone",
        _ => kind.name(),
    }
}
