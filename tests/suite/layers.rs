//! Imports point down the list of modules in DESIGN.md.

#[test]
fn no_module_imports_one_above_it() {
    let table =
        include_str!("../../DESIGN.md").split("## Modules").nth(1).unwrap().split("\n## ").next().unwrap();
    let rows = Vec::from_iter(
        table.lines().filter(|line| line.starts_with("| `")).map(|line| line.split('|').nth(1).unwrap()),
    );
    let mut files = 0;
    for (at, row) in rows.iter().enumerate() {
        for module in row.split('`').skip(1).step_by(2) {
            for path in
                glob::glob(&format!("{}/src/{module}/**/*.rs", env!("CARGO_MANIFEST_DIR"))).unwrap().flatten()
            {
                let source = std::fs::read_to_string(&path).unwrap();
                for above in rows[..at].iter().flat_map(|row| row.split('`').skip(1).step_by(2)) {
                    assert!(
                        !source.contains(&format!("crate::{above}::")),
                        "{} imports {above}",
                        path.display()
                    );
                }
                files += 1;
            }
        }
    }
    assert_eq!(files, glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/src/*/**/*.rs")).unwrap().count());
}
