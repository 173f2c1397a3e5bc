//! Picks from the GLSL library only the functions that a shader calls, since it is compiled without an optimiser.

use std::collections::HashSet;
use std::sync::LazyLock;

const FILES: [&str; 5] = [
    include_str!("int.glsl"),
    include_str!("long.glsl"),
    include_str!("float.glsl"),
    include_str!("transcendental.glsl"),
    include_str!("double.glsl"),
];

/// Name and text. In the files, a blank line ends a function, and each calls only those before it.
static FUNCTIONS: LazyLock<Vec<(&str, &str)>> = LazyLock::new(|| {
    let named = |text: &'static str| {
        let signature = text.lines().find(|line| !line.starts_with("//"))?;
        Some((signature.split('(').next()?.rsplit(' ').next()?, text))
    };
    FILES.iter().flat_map(|file| file.split("\n\n")).filter_map(named).collect()
});

fn words(text: &str) -> impl Iterator<Item = &str> {
    let code = text.lines().map(|line| line.split("//").next().unwrap_or_default());
    code.flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'))
}

pub fn library_for(body: &str) -> String {
    let mut called: HashSet<&str> = words(body).collect();
    let mut chosen = Vec::new();
    for (name, text) in FUNCTIONS.iter().rev() {
        if called.contains(name) {
            called.extend(words(text));
            chosen.extend(["\n", text]);
        }
    }
    chosen.into_iter().rev().collect()
}
