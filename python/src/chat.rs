//! Conversations, and the part of `latite export` that is written in Python.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use latite::cli::{Exporter, Traced, Tracing};
use latite_chat::Message;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::raise_chat;
use crate::program::{Session, lock};

#[pyclass(frozen)]
pub struct Chat(Mutex<latite_chat::Chat>);

impl Chat {
    fn with<T: Send>(&self, py: Python, work: impl FnOnce(&mut latite_chat::Chat) -> T + Send) -> T {
        py.detach(|| work(&mut lock(&self.0)))
    }
}

#[pymethods]
impl Chat {
    #[new]
    fn new(py: Python, session: &Session) -> PyResult<Self> {
        py.detach(|| latite_chat::Chat::new(&session.program)).map(|chat| Self(chat.into())).map_err(raise_chat)
    }

    fn configure(
        &self,
        py: Python,
        temperature: Option<f32>,
        top_k: Option<u32>,
        top_p: Option<f32>,
        max_tokens: Option<usize>,
        seed: Option<u64>,
    ) -> PyResult<()> {
        let mut settings = self.with(py, |chat| chat.settings());
        settings.temperature = temperature.unwrap_or(settings.temperature);
        settings.top_k = top_k.unwrap_or(settings.top_k);
        settings.top_p = top_p.unwrap_or(settings.top_p);
        settings.max_tokens = max_tokens.or(settings.max_tokens);
        self.with(py, |chat| chat.set_settings(settings)).map_err(raise_chat)?;
        self.with(py, |chat| seed.map(|seed| chat.seed(seed)));
        Ok(())
    }

    fn send(&self, py: Python, text: &str) -> PyResult<()> {
        self.with(py, |chat| chat.send(text).map(drop)).map_err(raise_chat)
    }

    fn next_piece(&self, py: Python) -> PyResult<Option<String>> {
        self.with(py, |chat| chat.next_piece()).map_err(raise_chat)
    }

    fn messages(&self, py: Python) -> Vec<(String, String)> {
        self.with(py, |chat| chat.messages().iter().cloned().map(|message| (message.role, message.content)).collect())
    }

    fn set_messages(&self, py: Python, messages: Vec<(String, String)>) {
        let messages = messages.into_iter().map(|(role, content)| Message::new(role, content)).collect();
        self.with(py, |chat| *chat.messages_mut() = messages);
    }

    fn tokens(&self, py: Python) -> Vec<u32> {
        self.with(py, |chat| chat.tokens().into())
    }

    fn statistics<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (figures, named) = (self.with(py, |chat| chat.statistics()), PyDict::new(py));
        named.set_item("prompt_tokens", figures.prompt_tokens)?;
        named.set_item("cached_tokens", figures.cached_tokens)?;
        named.set_item("reply_tokens", figures.reply_tokens)?;
        named.set_item("prompt_seconds", figures.prompt_time.as_secs_f64())?;
        named.set_item("reply_seconds", figures.reply_time.as_secs_f64())?;
        Ok(named)
    }
}

/// An object with the functions `trace` and `cache_path`.
pub struct PythonExporter(pub Py<PyAny>);

impl Exporter for PythonExporter {
    fn trace(&self, model: &str, folder: &Path, how: &Tracing) -> Result<Traced, String> {
        Python::attach(|py| {
            let arguments = (model, folder, how.capacity, how.quantize_cache, how.calibrate_text.as_deref());
            let files = self.0.call_method1(py, "trace", arguments);
            let (methods, attachments, samples) =
                files.and_then(|files| files.extract(py)).map_err(|error| message(py, error))?;
            Ok(Traced { methods, attachments, samples })
        })
    }

    fn cache_path(&self, model: &str, options: &str) -> Result<Option<PathBuf>, String> {
        Python::attach(|py| {
            let path = self.0.call_method1(py, "cache_path", (model, options));
            path.and_then(|path| path.extract(py)).map_err(|error| message(py, error))
        })
    }
}

fn message(py: Python, error: PyErr) -> String {
    error.value(py).to_string()
}
