use std::ffi::{CString, c_char};

use latite_chat::{Chat, Error, Message};

use crate::pointers::{c_string, create, free, present, text};
use crate::program::LatiteProgram;
use crate::status::{Failure, LatiteStatus, guarded};

/// A conversation and its KV cache, for one thread at a time. docs/chat.md is the guide.
pub struct LatiteChat {
    chat: Chat,
    /// The texts that were last lent to the caller.
    lent: [CString; 2],
}

/// How replies are drawn.
#[repr(C)]
pub struct LatiteChatSettings {
    /// 0 takes the likeliest token.
    temperature: f32,
    /// Draws from this many of the likeliest tokens. 0 means all.
    top_k: u32,
    /// Of those, draws from the fewest that have this share of their probability.
    top_p: f32,
    /// The most tokens in a reply. SIZE_MAX means no limit.
    max_tokens: usize,
}

/// One turn of a conversation.
#[repr(C)]
pub struct LatiteChatMessage {
    /// "system", "user" or "assistant".
    role: *const c_char,
    content: *const c_char,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Runtime(error) => return error.into(),
            Error::Program(_) => LatiteStatus::Program,
            Error::Input(_) => LatiteStatus::Input,
            Error::ContextFull { .. } => LatiteStatus::ContextFull,
            _ => LatiteStatus::Fault,
        };
        Self(status, error.to_string())
    }
}

/// An empty conversation with a program from `latite export`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_chat_create(
    program: Option<&LatiteProgram>,
    out: *mut *mut LatiteChat,
) -> LatiteStatus {
    let make = || Ok(LatiteChat { chat: Chat::new(&present(program, "program")?.program)?, lent: Default::default() });
    // SAFETY: the crate's contract.
    unsafe { create(out, make) }
}

/// Fills `out` with the settings, which begin as the model's publisher chose them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_chat_settings(chat: Option<&LatiteChat>, out: *mut LatiteChatSettings) -> LatiteStatus {
    guarded(|| {
        let latite_chat::Settings { temperature, top_k, top_p, max_tokens, .. } =
            present(chat, "chat")?.chat.settings();
        let settings = LatiteChatSettings { temperature, top_k, top_p, max_tokens: max_tokens.unwrap_or(usize::MAX) };
        // SAFETY: the crate's contract.
        unsafe { fill(out, settings) }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn latite_chat_set_settings(
    chat: Option<&mut LatiteChat>,
    settings: Option<&LatiteChatSettings>,
) -> LatiteStatus {
    guarded(|| {
        let (chat, given) = (&mut present(chat, "chat")?.chat, present(settings, "settings")?);
        let mut settings = chat.settings();
        (settings.temperature, settings.top_k, settings.top_p) = (given.temperature, given.top_k, given.top_p);
        settings.max_tokens = Some(given.max_tokens);
        Ok(chat.set_settings(settings)?)
    })
}

/// Makes the draws from here on repeatable.
#[unsafe(no_mangle)]
pub extern "C" fn latite_chat_seed(chat: Option<&mut LatiteChat>, seed: u64) -> LatiteStatus {
    guarded(|| present(chat, "chat").map(|chat| chat.chat.seed(seed)))
}

/// Adds a user's message, and begins the reply. On an error the conversation is as it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_chat_send(chat: Option<&mut LatiteChat>, message: *const c_char) -> LatiteStatus {
    // SAFETY: the crate's contract.
    guarded(|| Ok(present(chat, "chat")?.chat.send(unsafe { text(message, "message") }?).map(drop)?))
}

/// Runs at most one step of the model. `*out` is then the reply's next piece of whole characters, which may be empty
/// and lasts until the chat's next use; or null, if the reply has ended. To interrupt the reply, stop calling.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_chat_next(chat: Option<&mut LatiteChat>, out: *mut *const c_char) -> LatiteStatus {
    guarded(|| {
        // SAFETY: the crate's contract.
        unsafe { fill(out, std::ptr::null()) }?;
        let LatiteChat { chat, lent } = present(chat, "chat")?;
        let Some(piece) = chat.next_piece()? else { return Ok(()) };
        lent[0] = c_string(&piece);
        // SAFETY: the crate's contract.
        unsafe { fill(out, lent[0].as_ptr()) }
    })
}

/// Fills `out` with a message, which lasts until the chat's next use. Past the last one, its fields are null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_chat_message(
    chat: Option<&mut LatiteChat>,
    index: usize,
    out: *mut LatiteChatMessage,
) -> LatiteStatus {
    guarded(|| {
        let LatiteChat { chat, lent } = present(chat, "chat")?;
        let [role, content] = chat.messages().get(index).map_or([std::ptr::null(); 2], |message| {
            *lent = [c_string(&message.role), c_string(&message.content)];
            lent.each_ref().map(|text| text.as_ptr())
        });
        // SAFETY: the crate's contract.
        unsafe { fill(out, LatiteChatMessage { role, content }) }
    })
}

/// Adds a message that gets no reply, such as the system's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_chat_add(
    chat: Option<&mut LatiteChat>,
    role: *const c_char,
    content: *const c_char,
) -> LatiteStatus {
    guarded(|| {
        // SAFETY: the crate's contract.
        let message = unsafe { Message::new(text(role, "role")?, text(content, "content")?) };
        present(chat, "chat").map(|chat| chat.chat.messages_mut().push(message))
    })
}

/// Keeps the first `count` messages, which stay cached.
#[unsafe(no_mangle)]
pub extern "C" fn latite_chat_truncate(chat: Option<&mut LatiteChat>, count: usize) -> LatiteStatus {
    guarded(|| present(chat, "chat").map(|chat| chat.chat.messages_mut().truncate(count)))
}

/// `chat` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_chat_free(chat: *mut LatiteChat) {
    // SAFETY: the crate's contract.
    unsafe { free(chat) }
}

/// # Safety
/// `out` is null or writable.
unsafe fn fill<T>(out: *mut T, value: T) -> Result<(), Failure> {
    // SAFETY: the caller's duty.
    present(std::ptr::NonNull::new(out), "out").map(|out| unsafe { out.write(value) })
}
