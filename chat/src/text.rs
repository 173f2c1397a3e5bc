//! Turns a reply's tokens into text as they come, and holds back a character until it is whole.

use tokenizers::Tokenizer;

use crate::{Error, Result};

/// A token's text depends on the one before it, as for a leading space, so each is decoded after the last piece's.
pub(crate) struct TextStream {
    tokens: Vec<u32>,
    /// How many of `tokens` have been given out.
    given: usize,
}

impl TextStream {
    /// For text that follows `before`.
    pub fn after(tokenizer: &Tokenizer, before: &[u32]) -> Self {
        // A byte-fallback decoder replaces a whole run of bytes that starts inside a character, which has up to four.
        let last = |count: usize| &before[before.len().saturating_sub(count)..];
        let is_whole =
            |tokens: &[u32]| tokenizer.decode(tokens, true).is_ok_and(|it| !it.contains(char::REPLACEMENT_CHARACTER));
        let tokens = last((1..=4).find(|&count| is_whole(last(count))).unwrap_or(1));
        Self { tokens: tokens.to_vec(), given: tokens.len() }
    }

    /// The text that `token` completes, which may be none.
    pub fn push(&mut self, tokenizer: &Tokenizer, token: u32) -> Result<String> {
        self.tokens.push(token);
        let text = self.held_back(tokenizer)?;
        if text.is_empty() || text.ends_with(char::REPLACEMENT_CHARACTER) {
            return Ok(String::new());
        }
        self.tokens.drain(..self.given);
        self.given = self.tokens.len();
        Ok(text)
    }

    pub fn held_back(&self, tokenizer: &Tokenizer) -> Result<String> {
        let decode = |tokens| tokenizer.decode(tokens, true).map_err(|error| Error::Program(error.to_string()));
        let (given, new) = self.tokens.split_at(self.given);
        match decode(&self.tokens)?.strip_prefix(&decode(given)?) {
            Some(text) => Ok(text.into()),
            // A byte-fallback decoder replaces a whole run of bytes until its last character is complete.
            None => decode(new),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Each token's piece, for a SentencePiece vocabulary that spells what it lacks in bytes.
    fn pieces(before: &[u32], tokens: impl IntoIterator<Item = u32>) -> Vec<String> {
        let names = (0..256).map(|byte| format!("<0x{byte:02X}>")).chain(["▁a".into(), "▁b".into()]);
        let vocab: Value = names.zip(0..).collect();
        let decoders = json!([
            { "type": "Replace", "pattern": { "String": "▁" }, "content": " " },
            { "type": "ByteFallback" },
            { "type": "Fuse" },
            { "type": "Strip", "content": " ", "start": 1, "stop": 0 },
        ]);
        let model = json!({ "type": "BPE", "vocab": vocab, "merges": [] });
        let description = json!({ "model": model, "decoder": { "type": "Sequence", "decoders": decoders } });
        let tokenizer: Tokenizer = description.to_string().parse().unwrap();
        let mut text = TextStream::after(&tokenizer, before);
        tokens.into_iter().map(|token| text.push(&tokenizer, token).unwrap()).collect()
    }

    #[test]
    fn a_character_comes_with_its_last_byte() {
        assert_eq!(pieces(&[], "é猫🙂".bytes().map(u32::from)), ["", "é", "", "", "猫", "", "", "", "🙂"]);
    }

    #[test]
    fn only_the_first_word_of_a_text_loses_its_space() {
        assert_eq!(pieces(&[], [256, 257, 256]), ["a", " b", " a"]);
        assert_eq!(pieces(&[256], [257]), [" b"]);
    }

    #[test]
    fn bytes_may_follow_a_prompt_that_ends_in_bytes() {
        assert_eq!(pieces(&[256, 0xc3, 0xa9], [0x0a, 257]), ["\n", " b"]);
    }

    #[test]
    fn a_stray_byte_does_not_take_back_the_character_before_it() {
        assert_eq!(pieces(&[], [0xc3, 0xa9, 0xff, 256]), ["", "é", "", "\u{fffd} a"]);
    }
}
