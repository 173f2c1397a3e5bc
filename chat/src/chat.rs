use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use latite_runtime::Program;
use tokenizers::Tokenizer;

use crate::decoder::Decoder;
use crate::template::Template;
use crate::text::TextStream;
use crate::{Error, Message, Result, Settings};

/// The attachment `chat.json`.
#[derive(serde::Deserialize)]
struct Description {
    template: Option<String>,
    special_tokens: BTreeMap<String, String>,
    stop_tokens: Vec<u32>,
    capacity: usize,
    recurrent: bool,
    settings: Settings,
}

/// What the latest reply has cost so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// The tokens of the conversation before the reply.
    pub prompt_tokens: usize,
    /// Those of them that were in the cache already.
    pub cached_tokens: usize,
    /// With the stop token, if there was one.
    pub reply_tokens: usize,
    /// Until the reply's first token.
    pub prompt_time: Duration,
    /// For its other tokens.
    pub reply_time: Duration,
}

/// A conversation and its KV cache. Chats on one [`Program`] share its weights.
pub struct Chat {
    decoder: Decoder,
    tokenizer: Tokenizer,
    /// `None` for a base model, which continues its text.
    template: Option<Template>,
    stop_tokens: Vec<u32>,
    capacity: usize,
    settings: Settings,
    random: fastrand::Rng,
    messages: Vec<Message>,
    tokens: Vec<u32>,
    statistics: Statistics,
    /// The reply that is being written.
    writing: Option<TextStream>,
}

impl Chat {
    pub fn new(program: &Program) -> Result<Self> {
        let attachment = |name| program.attachment(name).ok_or_else(|| Error::Program(format!("it has no {name}")));
        let Description { template, special_tokens, stop_tokens, capacity, recurrent, settings } =
            serde_json::from_slice(attachment("chat.json")?)
                .map_err(|error| Error::Program(format!("its chat.json is unreadable ({error})")))?;
        let tokenizer = Tokenizer::from_bytes(attachment("tokenizer.json")?)
            .map_err(|error| Error::Program(format!("its tokenizer.json is unreadable ({error})")))?;
        Ok(Self {
            template: template.map(|source| Template::new(source, special_tokens)).transpose()?,
            decoder: Decoder::new(program, recurrent)?,
            tokenizer,
            stop_tokens,
            capacity,
            settings,
            random: fastrand::Rng::new(),
            messages: Vec::new(),
            tokens: Vec::new(),
            statistics: Statistics::default(),
            writing: None,
        })
    }

    pub fn settings(&self) -> Settings {
        self.settings
    }

    pub fn set_settings(&mut self, settings: Settings) -> Result<()> {
        settings.check()?;
        self.settings = settings;
        Ok(())
    }

    /// Makes the draws from here on repeatable.
    pub fn seed(&mut self, seed: u64) {
        self.random.seed(seed);
    }

    /// The most tokens that a conversation can have.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The conversation, with as much of the latest reply as has been taken.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Ends the reply, and lets the conversation be changed: to add a system message, or to take back turns. What is
    /// unchanged at its start stays cached.
    pub fn messages_mut(&mut self) -> &mut Vec<Message> {
        self.writing = None;
        &mut self.messages
    }

    /// The tokens of the latest reply's prompt, and then its own.
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    pub fn statistics(&self) -> Statistics {
        self.statistics
    }

    /// Adds a user's message, and begins the reply. On an error the conversation is as it was.
    pub fn send(&mut self, text: &str) -> Result<Reply<'_>> {
        self.messages_mut().push(Message::new("user", text));
        self.begin_reply().inspect_err(|_| drop(self.messages.pop()))?;
        Ok(Reply(self))
    }

    fn begin_reply(&mut self) -> Result<()> {
        let prompt = self.prompt()?;
        self.check_room(prompt.len())?;
        let cached_tokens = self.decoder.rewind_for(&prompt)?;
        self.statistics = Statistics { prompt_tokens: prompt.len(), cached_tokens, ..Statistics::default() };
        let before: &[u32] = if self.template.is_none() { &prompt } else { &[] };
        self.writing = Some(TextStream::after(&self.tokenizer, before));
        self.tokens = prompt;
        self.messages.push(Message::new("assistant", ""));
        Ok(())
    }

    fn prompt(&self) -> Result<Vec<u32>> {
        let text = match &self.template {
            Some(template) => template.render(&self.messages)?,
            None => self.messages.iter().map(|message| message.content.as_str()).collect(),
        };
        // A template writes the special tokens itself.
        let encoding = self.tokenizer.encode_fast(text, self.template.is_none());
        match encoding.map_err(|error| Error::Input(format!("cannot tokenize the conversation: {error}")))?.get_ids() {
            [] => Err(Error::Input("there is no text to continue".into())),
            tokens => Ok(tokens.into()),
        }
    }

    fn check_room(&self, used: usize) -> Result<()> {
        if used < self.capacity {
            Ok(())
        } else {
            Err(Error::ContextFull { needed: used + 1, capacity: self.capacity })
        }
    }

    /// What [`Reply`] iterates over, for a caller that cannot hold a borrow.
    pub fn next_piece(&mut self) -> Result<Option<String>> {
        let Some(mut text) = self.writing.take() else { return Ok(None) };
        let may_go_on = self.settings.max_tokens.is_none_or(|most| self.statistics.reply_tokens < most);
        let piece = if may_go_on {
            match self.step()? {
                Some(token) if self.stop_tokens.contains(&token) => text.held_back(&self.tokenizer)?,
                token => {
                    let piece = token.map(|token| text.push(&self.tokenizer, token)).transpose()?;
                    self.writing = Some(text);
                    piece.unwrap_or_default()
                }
            }
        } else {
            // The limit may have fallen inside a character.
            text.held_back(&self.tokenizer)?.trim_end_matches(char::REPLACEMENT_CHARACTER).into()
        };
        if let Some(reply) = self.messages.last_mut() {
            reply.content += &piece;
        }
        Ok(Some(piece))
    }

    fn step(&mut self) -> Result<Option<u32>> {
        self.check_room(self.tokens.len())?;
        let started = Instant::now();
        let token = self.decoder.step(&self.tokens, || self.settings.draw(&mut self.random))?;
        let Statistics { reply_tokens, prompt_time, reply_time, .. } = &mut self.statistics;
        *if *reply_tokens == 0 { prompt_time } else { reply_time } += started.elapsed();
        *reply_tokens += token.iter().len();
        self.tokens.extend(token);
        Ok(token)
    }
}

impl fmt::Debug for Chat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chat")
            .field("settings", &self.settings)
            .field("messages", &self.messages)
            .finish_non_exhaustive()
    }
}

/// The pieces of a reply's text. Each costs at most one step of the model, and is empty if that step read a chunk of
/// the prompt or gave only part of a character. To interrupt the reply, stop taking them. An error ends it too.
#[derive(Debug)]
#[must_use = "the reply is computed as its pieces are taken"]
pub struct Reply<'a>(&'a mut Chat);

impl Iterator for Reply<'_> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next_piece().transpose()
    }
}
