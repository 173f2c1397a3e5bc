//! Gives the quantizer what the options say.

use latite_ir::{Graph, Origin, Tensor, Value};
use latite_passes::{Guide, Hidden, Quantizer, Scheme};

use crate::patterns::Patterns;
use crate::{Error, Event, Options, Quantization, Result, calibration, check_group_size};

impl Quantization {
    fn scheme(self) -> Scheme {
        let bits = match self {
            Self::Q4 | Self::Dq8Q4 => 4,
            Self::Q5 => 5,
            Self::Q6 => 6,
            Self::Q8 => 8,
        };
        Scheme { bits, rounds_inputs: self == Self::Dq8Q4 }
    }
}

pub(crate) fn quantizer(options: &Options) -> Result<Option<Quantizer>> {
    let group_size = check_group_size(options.group_size)?;
    if options.quantize.is_none() && !options.quantize_layers.is_empty() {
        return Err(Error::Option("--quantize-layer needs --quantize, for the other layers".into()));
    }
    Ok(options.quantize.map(|all| Quantizer::new(all.scheme(), group_size)))
}

/// For one method.
pub(crate) struct Guidance<'a> {
    options: &'a Options,
    layers: Vec<(Patterns, Scheme)>,
    runs: &'a [Vec<Tensor>],
    hidden: &'a Hidden,
}

impl<'a> Guidance<'a> {
    pub fn new(options: &'a Options, runs: &'a [Vec<Tensor>], hidden: &'a Hidden) -> Result<Self> {
        let parse =
            |(text, how): &(String, Quantization)| Ok((Patterns::new(std::slice::from_ref(text))?, how.scheme()));
        Ok(Self { options, layers: options.quantize_layers.iter().map(parse).collect::<Result<_>>()?, runs, hidden })
    }
}

impl Guide for Guidance<'_> {
    fn scheme_for(&self, layer: &Origin) -> Option<Scheme> {
        self.layers.iter().rfind(|(pattern, _)| pattern.matches(layer)).map(|&(_, scheme)| scheme)
    }

    fn run_samples(&self, graph: &Graph, observer: &mut dyn FnMut(Value, &Tensor)) -> Result<(), String> {
        let mut graph = graph.clone();
        self.hidden.clone().show(&mut graph).map_err(|error| error.to_string())?;
        calibration::observe(&graph, self.runs, self.options, observer).map_err(|error| error.to_string())
    }

    fn progress(&self, done: u64, total: u64) {
        self.options.tell(Event::Progress { stage: "quantizing", done, total });
    }
}
