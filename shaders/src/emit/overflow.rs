//! Notices an f32 value that is rounded to f16 and does not fit.
//!
//! A thread keeps the least *excess* of a magnitude's bits over those of the first that does not fit, and looks at it as
//! it ends. A magnitude that fits wraps round to a huge excess. That takes two instructions a value and no branch. An
//! infinity was one before it was rounded, and is not reported.

use latite_ir::{DType, Op, Value};
use latite_plan::{Format, Resource, Role};

use super::Shader;
use super::access::Accessor;
use super::function::Function;

/// The least magnitude that rounds to an infinite f16.
const BEYOND_HALF: f32 = 65520.0;

impl Function<'_, '_> {
    pub(super) fn watch_store(&mut self, value: Value, names: &[String]) {
        let plan = self.shader.plan;
        if plan.graph.dtype(value) == DType::F32 && plan.storage(value).format == Format::HALF {
            self.watch("the result", value, names);
        }
    }

    /// For an operand that the kernel's head rounds as it reads. Weights, and what is only moved from f16, fit.
    pub(super) fn watch_operand(&mut self, value: Value, names: &[String]) {
        let plan = self.shader.plan;
        let nodes = [plan.sources(value), vec![value]].concat();
        let varies = nodes.iter().any(|&node| matches!(plan.role(node), Role::External | Role::Stored));
        let may_be_large = |&node: &Value| match plan.role(node) {
            Role::External | Role::Stored => plan.storage(node).format != Format::HALF,
            Role::Inline => {
                let op = plan.graph.op(node);
                !op.is_view() && !matches!(op, Op::Pad { .. } | Op::Concat { .. } | Op::Cast(_))
            }
            _ => false,
        };
        if plan.graph.dtype(value) == DType::F32 && varies && nodes.iter().any(may_be_large) {
            self.watch("an operand", self.shader.kernel.head, names);
        }
    }

    fn watch(&mut self, part: &str, node: Value, names: &[String]) {
        let origin = &self.shader.plan.node(node).origin;
        let (name, module) = (&origin.name, &origin.module);
        let place = if module.is_empty() { String::new() } else { format!(" in `{module}`") };
        let message = format!(
            "{part} of node `{name}`{place} overflowed f16; lower with --keep-f32 '{name}', or with --calibrate and \
             these inputs"
        );
        let number = self.shader.tables.overflows.insert_full(message).0;
        if self.shader.interface.watched.insert(number) {
            self.shader.append(format_args!("uint excess{number} = ~0u;"));
        }
        // Doubling the bits drops the sign.
        let beyond = 2 * BEYOND_HALF.to_bits();
        for name in names {
            self.line(format_args!("excess{number} = min(excess{number}, 2u * floatBitsToUint({name}) - {beyond}u);"));
        }
    }
}

impl Shader<'_> {
    /// Writes `void report_overflows()`.
    pub(super) fn overflow_reporter(&mut self) {
        let infinite = 2 * (f32::INFINITY.to_bits() - BEYOND_HALF.to_bits());
        self.function("void report_overflows()", |f| {
            for number in f.shader.interface.watched.clone() {
                let raise = f.accessor(Resource::Overflow, Accessor::Raise);
                f.line(format_args!("if (excess{number} < {infinite}u) {raise}(~{number}u);"));
            }
        });
    }
}
