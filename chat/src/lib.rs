//! Holds a conversation with a language model that `latite export` wrote.
//!
//! ```no_run
//! use latite_chat::Chat;
//! use latite_chat::runtime::{Device, Program};
//!
//! let mut chat = Chat::new(&Program::load(&Device::new()?, "model.ltp")?)?;
//! for piece in chat.send("Why is the sky blue?")? {
//!     print!("{}", piece?);
//! }
//! # Ok::<(), latite_chat::Error>(())
//! ```

mod chat;
mod decoder;
mod error;
mod message;
mod settings;
mod template;
mod text;

pub use chat::{Chat, Reply, Statistics};
pub use error::{Error, Result};
pub use latite_runtime as runtime;
pub use message::Message;
pub use settings::Settings;
