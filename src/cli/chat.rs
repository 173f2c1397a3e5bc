//! `latite chat`: a conversation in the terminal.

use std::io::{self, BufRead, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use clap::Args;
use latite_chat::{Error, Message, Statistics};
use latite_io::text;
use latite_runner::{DeviceArguments, Failure, Result, about, note, open_program};
use signal_hook::consts::SIGINT;

use super::export::{ExportArguments, Exporter, require};
use crate::runtime::{Program, ProgramFile};

#[derive(Args)]
pub struct Chat {
    /// A program from `latite export`; or a model's name or folder, which is exported once
    #[arg(value_name = "PROGRAM|NAME")]
    program: PathBuf,
    /// Reply to this and stop; repeat it for more turns [default: a turn for each line of standard input]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Vec<String>,
    /// The system message
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// 0 takes the likeliest token [default: the model's]
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    temperature: Option<f32>,
    /// Draw from this many of the likeliest tokens, or from all if 0 [default: the model's]
    #[arg(long, value_name = "K")]
    top_k: Option<u32>,
    /// Of those, draw from the fewest that have this share of their probability [default: the model's]
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    top_p: Option<f32>,
    /// Make the draws repeatable
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The most tokens in a reply
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    #[command(flatten)]
    device: DeviceArguments,
    #[command(flatten)]
    export: ExportArguments,
}

impl Chat {
    pub fn execute(self, exporter: Option<&dyn Exporter>) -> Result<()> {
        let file = find_program(&self.program, self.export, exporter)?;
        let program = Program::new(&self.device.open()?, file).map_err(about(&self.program))?;
        let mut chat = latite_chat::Chat::new(&program).map_err(about(&self.program))?;
        let mut settings = chat.settings();
        settings.temperature = self.temperature.unwrap_or(settings.temperature);
        settings.top_k = self.top_k.unwrap_or(settings.top_k);
        settings.top_p = self.top_p.unwrap_or(settings.top_p);
        settings.max_tokens = self.max_tokens;
        chat.set_settings(settings).map_err(|error| Failure::Usage(error.to_string()))?;
        if let Some(seed) = self.seed {
            chat.seed(seed);
        }
        chat.messages_mut().extend(self.system.map(|text| Message::new("system", text)));

        let mut terminal = Terminal::new(chat)?;
        let outcome = match &self.prompt[..] {
            [] => terminal.converse(),
            prompts => prompts.iter().try_for_each(|prompt| terminal.reply(prompt)),
        };
        match outcome {
            // A reader that has gone, as `head` does, is no failure.
            Err(Stop::Stream(cause)) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            outcome => Ok(outcome?),
        }
    }
}

fn find_program(
    path: &std::path::Path,
    export: ExportArguments,
    exporter: Option<&dyn Exporter>,
) -> Result<ProgramFile> {
    let is_model = path.is_dir() || !path.exists() && path.extension().is_none_or(|extension| extension != "ltp");
    if is_model {
        let exporter = require(exporter).map_err(|advice| match advice {
            Failure::Refused(advice) => about(path)(format!("this is no program file, and {advice}")),
            other => other,
        })?;
        return open_program(&export.cached(&path.to_string_lossy(), tempfile::tempdir()?.path(), exporter)?);
    }
    if !export.are_defaults() {
        return Err(Failure::Usage(format!("{} is exported already, so it takes no such options", path.display())));
    }
    open_program(path)
}

#[derive(Debug, thiserror::Error)]
enum Stop {
    #[error(transparent)]
    Chat(#[from] Error),
    #[error("cannot use standard input or output: {0}")]
    Stream(#[from] io::Error),
    #[error("{} had no whole reply", text::counted(*.0, "message", "messages"))]
    Unanswered(usize),
}

struct Terminal {
    chat: latite_chat::Chat,
    /// While this is set, an interrupt ends the process. Otherwise it only sets this.
    idle: Arc<AtomicBool>,
}

impl Terminal {
    fn new(chat: latite_chat::Chat) -> io::Result<Self> {
        let idle = Arc::new(AtomicBool::new(true));
        signal_hook::flag::register_conditional_default(SIGINT, idle.clone())?;
        signal_hook::flag::register(SIGINT, idle.clone())?;
        Ok(Self { chat, idle })
    }

    /// Takes a turn for each line of standard input.
    fn converse(&mut self) -> Result<(), Stop> {
        let (is_typed, start) = (io::stdin().is_terminal(), self.chat.messages().len());
        if is_typed {
            note("/undo takes back a turn, and /clear all of them. Ctrl-C ends a reply, and Ctrl-D the chat.");
        }
        let mut lines = io::stdin().lock().split(b'\n');
        let mut unanswered = 0;
        loop {
            if is_typed {
                write!(io::stderr(), "> ")?;
            }
            let Some(line) = lines.next().transpose()? else { break };
            let outcome = match str::from_utf8(&line).map(|line| line.trim_start_matches('\u{feff}').trim()) {
                Ok("") => Ok(()),
                Ok(command @ ("/undo" | "/clear")) => {
                    let kept = if command == "/undo" { self.chat.messages().len().saturating_sub(2) } else { 0 };
                    self.chat.messages_mut().truncate(kept.max(start));
                    Ok(())
                }
                Ok(text) => self.reply(text),
                Err(_) => Err(Error::Input("the line is not UTF-8 text".into()).into()),
            };
            if let Err(Stop::Chat(error @ (Error::ContextFull { .. } | Error::Input(_)))) = outcome {
                note(format_args!("error: {error}"));
                unanswered += 1;
            } else {
                outcome?;
            }
        }
        if is_typed || unanswered == 0 { Ok(()) } else { Err(Stop::Unanswered(unanswered)) }
    }

    fn reply(&mut self, message: &str) -> Result<(), Stop> {
        let (mut out, reply) = (io::stdout().lock(), self.chat.send(message)?);
        let is_shown = out.is_terminal();
        self.idle.store(false, SeqCst);
        let mut outcome = Ok(());
        for piece in reply {
            outcome = piece.map_err(Stop::from).and_then(|piece| {
                out.write_all(if is_shown { text::printable(&piece) } else { piece }.as_bytes())?;
                Ok(out.flush()?)
            });
            if outcome.is_err() || self.idle.load(SeqCst) {
                break;
            }
        }
        self.idle.store(true, SeqCst);
        writeln!(out)?;
        note(speeds(self.chat.statistics()));
        outcome
    }
}

fn speeds(
    Statistics { prompt_tokens, cached_tokens, reply_tokens, prompt_time, reply_time, .. }: Statistics,
) -> String {
    let rate = |tokens: usize, time: std::time::Duration| match reply_tokens > 0 && tokens > 0 {
        true => format!(", {:.1} tokens/s", tokens as f64 / time.as_secs_f64()),
        false => String::new(),
    };
    let [prompt, reply] = [prompt_tokens, reply_tokens].map(|count| text::counted(count, "token", "tokens"));
    // The reply's first token comes with the prompt.
    let (reading, writing) =
        (rate(prompt_tokens - cached_tokens, prompt_time), rate(reply_tokens.saturating_sub(1), reply_time));
    format!("prompt: {prompt} ({cached_tokens} cached){reading}; reply: {reply}{writing}")
}
