//! Patterns that name a model's modules and nodes.

use glob::Pattern;
use latite_ir::Origin;

use crate::{Error, Result};

pub(crate) struct Patterns(Vec<Pattern>);

impl Patterns {
    /// `*` stands for any text and `?` for any character. Nothing else is special, as names have brackets.
    pub fn new(texts: &[String]) -> Result<Self> {
        let parse = |text: &String| {
            let parts = text.split('*').map(|part| Vec::from_iter(part.split('?').map(Pattern::escape)).join("?"));
            let mut escaped = Vec::from_iter(parts).join("*");
            while escaped.contains("**") {
                escaped = escaped.replace("**", "*");
            }
            Pattern::new(&escaped).map_err(|error| Error::Option(format!("`{text}` is no pattern: {error}")))
        };
        texts.iter().map(parse).collect::<Result<_>>().map(Self)
    }

    /// Whether one of them is the node's name, its module's, or that of a module around it.
    pub fn matches(&self, Origin { name, module, .. }: &Origin) -> bool {
        let outer = module.match_indices('.').map(|(end, _)| &module[..end]);
        let mut names = [name.as_str(), module].into_iter().chain(outer).filter(|name| !name.is_empty());
        !self.0.is_empty() && names.any(|name| self.0.iter().any(|pattern| pattern.matches(name)))
    }
}
