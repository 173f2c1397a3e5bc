//! Ops that a user adds: a shape rule, with a GLSL kernel, a CPU callback or both. See `docs/custom-ops.md`.

use std::collections::BTreeMap;
use std::sync::Arc;

use latite_cpu::Interpreter;
use latite_import::ShapeRule;
use latite_ir::{Float, Foreign, Graph, Op, Tensor, Type};
use latite_runtime::Session;

use crate::{Error, Result};

/// The CPU takes a loop to be endless after this many passes, as it may be on generated inputs.
const MAX_PASSES: u32 = 1 << 20;

type Callback = Arc<dyn Fn(&Foreign, &[&Tensor]) -> Result<Tensor, String> + Send + Sync>;

#[derive(Clone)]
pub struct CustomOp {
    shape_rule: ShapeRule,
    glsl: Option<String>,
    callback: Option<Callback>,
}

impl CustomOp {
    /// `shape_rule` takes the operands' types and the node's numeric attributes, and gives a type for each result.
    pub fn new(
        shape_rule: impl Fn(&[Type], &[(String, Vec<Float>)]) -> Result<Vec<Type>, String> + Send + Sync + 'static,
    ) -> Self {
        Self { shape_rule: Arc::new(shape_rule), glsl: None, callback: None }
    }

    /// Runs the op within a Vulkan partition. `source` defines `T compute(uint i)`, which gives one element.
    pub fn with_glsl(self, source: impl Into<String>) -> Self {
        Self { glsl: Some(source.into()), ..self }
    }

    /// Runs the op wherever it is on the CPU. `callback` gives the one result that [`Foreign::result`] names.
    pub fn with_cpu(
        self,
        callback: impl Fn(&Foreign, &[&Tensor]) -> Result<Tensor, String> + Send + Sync + 'static,
    ) -> Self {
        Self { callback: Some(Arc::new(callback)), ..self }
    }
}

/// Custom ops, by the names that a report gives for unknown ones.
#[derive(Clone, Default)]
pub struct CustomOps(BTreeMap<String, CustomOp>);

impl CustomOps {
    /// Replaces any op of the same name.
    pub fn register(&mut self, name: impl Into<String>, op: CustomOp) {
        self.0.insert(name.into(), op);
    }

    /// Gives a session the CPU callbacks, which a program's file cannot hold.
    pub fn install(&self, session: &mut Session) {
        for (name, callback) in self.callbacks() {
            session.register_kernel(name, callback);
        }
    }

    fn each<T>(&self, part: impl Fn(&CustomOp) -> Option<T>) -> BTreeMap<String, T> {
        self.0.iter().filter_map(|(name, op)| Some((name.clone(), part(op)?))).collect()
    }

    pub(crate) fn shape_rules(&self) -> BTreeMap<String, ShapeRule> {
        self.each(|op| Some(op.shape_rule.clone()))
    }

    pub(crate) fn glsl(&self) -> BTreeMap<String, String> {
        // The compiler's messages then count lines as the author does.
        self.each(|op| Some(format!("#line 1\n{}", op.glsl.as_ref()?)))
    }

    pub(crate) fn callbacks(&self) -> BTreeMap<String, Callback> {
        self.each(|op| op.callback.clone())
    }

    pub(crate) fn interpreter<'g>(&self, graph: &'g Graph) -> Interpreter<'g> {
        let (callbacks, mut passes) = (self.callbacks(), 0..MAX_PASSES);
        Interpreter::new(graph).with_limit(move || passes.next().is_some()).with_foreign(move |foreign, operands| {
            callbacks.get(&foreign.name).ok_or("no CPU callback is registered for it")?(foreign, operands)
        })
    }

    /// Checks that each custom node has a kernel, and the type that its rule gives.
    pub(crate) fn check(&self, graph: &Graph) -> Result<()> {
        for node in &graph.nodes {
            let Op::Foreign(foreign) = &node.op else { continue };
            let Some(op) = self.0.get(&foreign.name) else { continue };
            let operands: Vec<Type> = node.inputs.iter().map(|&input| graph.ty(input).clone()).collect();
            let problem = match (op.shape_rule)(&operands, &foreign.attributes) {
                _ if op.glsl.is_none() && op.callback.is_none() => "it needs GLSL or a CPU callback".into(),
                Ok(types) => match types.get(foreign.result) {
                    Some(ty) if *ty == foreign.ty => continue,
                    Some(ty) => format!("its shape rule gives {ty}, and the model has {}", foreign.ty),
                    None => format!("its shape rule gives no type for result {}", foreign.result),
                },
                Err(problem) => problem,
            };
            return Err(Error::Option(format!("custom op {} at node `{}`: {problem}", foreign.name, node.origin.name)));
        }
        Ok(())
    }
}
