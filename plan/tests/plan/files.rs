//! Each file in `tests/files` holds cases: a `## title`, perhaps a `# with:` line of settings, a graph, `# expect:` and
//! the plan that is made of it. `LATITE_BLESS=1` writes the expected plans anew.

use std::path::Path;

use pretty_assertions::assert_eq;

const EXPECT: &str = "# expect:\n";

#[test]
fn plans_are_as_expected() {
    for entry in std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files")).unwrap() {
        let path = entry.unwrap().path();
        let held = std::fs::read_to_string(&path).unwrap().replace('\r', "");
        let plan_case = |case: &str| {
            let source = format!("## {}\n", case.split(EXPECT).next().unwrap().trim_end());
            format!("{source}{EXPECT}{}", super::planned(&source))
        };
        let found = held.split("## ").skip(1).map(plan_case).collect::<Vec<_>>().join("\n");
        if std::env::var_os("LATITE_BLESS").is_some() {
            std::fs::write(path, found).unwrap();
        } else {
            assert_eq!(found, held, "{}", path.display());
        }
    }
}
