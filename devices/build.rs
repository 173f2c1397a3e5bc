//! Turns `classes/` into Rust constants, so that the runtime needs no parser, and lists `targets/`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use toml::{Table, Value};

/// Each file of a folder with this extension, and its stem, by name.
fn files(folder: &str, extension: &str) -> Result<Vec<(String, PathBuf)>, Box<dyn Error>> {
    println!("cargo::rerun-if-changed={folder}");
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if let Some(stem) = path.file_stem().filter(|_| path.extension().is_some_and(|found| found == extension)) {
            found.push((stem.to_string_lossy().into(), path));
        }
    }
    found.sort();
    Ok(found)
}

/// The Rust expression for the value of `key`. The compiler then checks each field's name and type.
fn literal(key: &str, value: &Value) -> String {
    let ty = match key {
        "class" => "Class",
        "character" => "Character",
        "offers" => "Offer",
        "matrix_units" => "MatrixUnit",
        "shape" => "MatrixShape",
        "features" => "Feature",
        "faults" => "Fault",
        _ => "",
    };
    match value {
        Value::Table(fields) => {
            let fields: Vec<_> = fields.iter().map(|(key, value)| format!("{key}: {}", literal(key, value))).collect();
            format!("{ty} {{ {} }}", fields.join(", "))
        }
        Value::Array(items) => format!("&[{}]", items.iter().map(|item| literal(key, item) + ",").collect::<String>()),
        Value::String(variant) if !ty.is_empty() => format!("{ty}::{variant}"),
        Value::String(text) => format!("{text:?}"),
        Value::Boolean(flag) => flag.to_string(),
        Value::Integer(number) => number.to_string(),
        other => format!("compile_error!(\"`{key}` cannot be a {}\")", other.type_str()),
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let (mut classes, mut targets) = (Vec::new(), String::new());
    for (name, path) in files("classes", "toml")? {
        let mut class: Table =
            fs::read_to_string(&path)?.parse().map_err(|error| format!("{}: {error}", path.display()))?;
        class.insert("name".into(), name.into());
        classes.push(Value::Table(class));
    }
    for (name, path) in files("targets", "json")? {
        targets += &format!("({name:?}, {:?}),\n", fs::read_to_string(path)?);
    }
    let out = env::var("OUT_DIR")?;
    fs::write(Path::new(&out).join("classes.rs"), literal("class", &Value::Array(classes)))?;
    Ok(fs::write(Path::new(&out).join("targets.rs"), format!("&[{targets}]"))?)
}
