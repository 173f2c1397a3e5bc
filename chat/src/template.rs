//! Renders a model's chat template as transformers does.

use std::collections::BTreeMap;
use std::fmt::Write;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, Value};

use crate::{Error, Message, Result};

const NAME: &str = "chat template";
/// Ends a template that would run for hours. Published ones take some hundreds of steps for each message.
const MOST_STEPS: u64 = 100_000_000;

pub(crate) struct Template(Environment<'static>);

impl Template {
    /// `variables` are the special tokens, such as `bos_token`.
    pub fn new(source: String, variables: BTreeMap<String, String>) -> Result<Self> {
        let unreadable = |error: minijinja::Error| Error::Program(error.to_string());
        let mut environment = Environment::new();
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
        environment.set_syntax(syntax.map_err(unreadable)?);
        environment.set_fuel(Some(MOST_STEPS));
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| Err::<(), _>(refusal(message)));
        environment.add_function("strftime_now", strftime_now);
        environment.add_global("add_generation_prompt", true);
        ["tools", "documents"].into_iter().for_each(|name| environment.add_global(name, ()));
        variables.into_iter().for_each(|(name, text)| environment.add_global(name, text));
        environment.add_template_owned(NAME, source).map_err(unreadable)?;
        Ok(Self(environment))
    }

    /// The text that a reply to `messages` follows.
    pub fn render(&self, messages: &[Message]) -> Result<String> {
        let fields = |Message { role, content }: &Message| {
            Value::from_pairs([("role", role.as_str()), ("content", content.as_str())])
        };
        let context = Value::from_pairs([("messages", messages.iter().map(fields).collect::<Vec<_>>())]);
        let rendered = self.0.get_template(NAME).and_then(|template| template.render(context));
        rendered.map_err(|error| Error::Input(format!("the model's template refuses the conversation: {error}")))
    }
}

fn refusal(message: String) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, message)
}

fn strftime_now(format: &str) -> Result<String, minijinja::Error> {
    let mut text = String::new();
    write!(text, "{}", chrono::Local::now().format(format)).map_err(|_| refusal(format!("`{format}` is no date")))?;
    Ok(text)
}
