//! The IR's text form: whatever parses must print as text that parses to the same.
#![no_main]

use latite_ir::Graph;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(graph) = Graph::parse(text) {
        let printed = graph.to_string();
        assert_eq!(Graph::parse(&printed).expect("printed text must parse").to_string(), printed);
    }
});
