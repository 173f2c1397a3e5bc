//! Parses graphs.

use std::collections::HashMap;
use std::sync::Arc;

use super::cursor::Cursor;
use super::literals::{Scope, scalar};
use super::ops::parse_op;
use crate::verify::check_shape;
use crate::{
    DType, Graph, Guard, Input, InputValue, Node, Op, Origin, Output, Result, State, Symbol, Tensor, Update, Value,
};

impl Graph {
    /// Reads the text form, and verifies the graph.
    pub fn parse(text: &str) -> Result<Self> {
        let (mut parser, text) = (Parser::default(), &mut Cursor::new(text));
        parser.heading(text)?;
        while !text.keyword("return") {
            parser.statement(text)?;
            text.eat(";");
        }
        parser.outputs(text)?;
        if !text.is_done() {
            return Err(text.expected("the end"));
        }
        parser.graph.verify()?;
        Ok(parser.graph)
    }
}

#[derive(Default)]
struct Parser {
    graph: Graph,
    scope: Scope,
    labels: HashMap<String, Value>,
    inputs: HashMap<String, usize>,
    states: HashMap<String, usize>,
}

enum Operand<'a> {
    Value(Value),
    /// A number, to be read again once the other operands have given it a dtype.
    Literal(Cursor<'a>),
}

impl Parser {
    fn heading(&mut self, text: &mut Cursor<'_>) -> Result<()> {
        while !text.keyword_then("graph", "(") {
            if text.keyword("symbol") {
                self.declare_symbol(text)?;
            } else if text.keyword("state") {
                let name = text.name()?;
                text.expect("=")?;
                self.states.insert(name.clone(), self.graph.states.len());
                self.graph.states.push(State { name, initial: self.scope.tensor(text)? });
            } else {
                return Err(text.expected("`symbol`, `state` or `graph(`"));
            }
            text.eat(";");
        }
        self.scope.declares = true;
        text.list(")", |text| self.declare_input(text))?;
        self.scope.declares = false;
        text.expect("{")
    }

    fn declare_symbol(&mut self, text: &mut Cursor<'_>) -> Result<()> {
        let start = *text;
        let (name, min) = (text.name()?, text.integer()?);
        text.expect("..")?;
        let max = text.sees_number().then(|| text.integer()).transpose()?;
        let hint = if text.keyword("hint") { text.integer()? } else { 1 };
        if max.is_some_and(|max| max < min) {
            return Err(start.error(format!("symbol {name:?} has an empty range")));
        }
        match self.scope.symbols.insert(name.clone(), Symbol::new(&name, min, max, hint)) {
            Some(_) => Err(start.error(format!("symbol {name:?} is declared twice"))),
            None => Ok(()),
        }
    }

    fn declare_input(&mut self, text: &mut Cursor<'_>) -> Result<()> {
        let (start, index) = (*text, self.graph.inputs.len());
        let has_node = text.eat("%");
        let name = text.label()?;
        text.expect(":")?;
        let ty = self.scope.ty(text)?;
        self.inputs.insert(name.clone(), index);
        self.graph.inputs.push(Input { name: name.clone(), ty: ty.clone() });
        if has_node {
            self.define(start, name, Node { op: Op::Input(index), inputs: Vec::new(), ty, origin: origin(text)? })?;
        }
        Ok(())
    }

    fn push(&mut self, node: Node) -> Value {
        self.graph.nodes.push(node);
        Value::new(self.graph.nodes.len() - 1)
    }

    fn define(&mut self, at: Cursor<'_>, label: String, node: Node) -> Result<()> {
        let value = self.push(node);
        self.labels.insert(label, value).map_or(Ok(()), |_| Err(at.error("this value is defined twice")))
    }

    fn statement(&mut self, text: &mut Cursor<'_>) -> Result<()> {
        let start = *text;
        if text.eat("%") {
            let label = text.label()?;
            text.expect("=")?;
            let node = self.node(text)?;
            self.define(start, label, node)?;
        } else if text.keyword("read") {
            let symbol = self.scope.symbol(text)?;
            text.expect("=")?;
            let input = declared(text, &self.inputs)?;
            text.expect("[")?;
            self.graph.input_values.push(InputValue { symbol, input, element: text.integer()? });
            text.expect("]")?;
        } else if text.keyword("guard") {
            let must_be_zero = self.scope.dim(text)?;
            text.expect("==").and_then(|()| text.expect("0"))?;
            self.graph.guards.push(Guard { must_be_zero, message: text.string()? });
        } else if text.keyword("update") {
            let state = declared(text, &self.states)?;
            text.expect("=")?;
            self.graph.updates.push(Update { state, value: self.value(text)? });
        } else {
            return Err(text.expected("a value, `read`, `guard`, `update` or `return`"));
        }
        Ok(())
    }

    fn node(&mut self, text: &mut Cursor<'_>) -> Result<Node> {
        let start = *text;
        let (op, inputs) = match text.one_of("an op", Some)? {
            "input" => (Op::Input(declared(text, &self.inputs)?), Vec::new()),
            "state" => (Op::State(declared(text, &self.states)?), Vec::new()),
            "const" => (Op::Const(self.scope.tensor(text)?), Vec::new()),
            name => {
                let inputs = self.operands(text, usize::from(name == "select"))?;
                (parse_op(name, text, &mut self.scope)?.ok_or_else(|| start.expected("an op"))?, inputs)
            }
        };
        let ty = self.graph.result_type(&op, &inputs).map_err(|error| start.error(error))?;
        check_shape(&ty.shape).map_err(|problem| start.error(problem))?;
        if text.eat(":") && self.scope.ty(text)? != ty {
            return Err(start.error(format!("the result's type is {ty}")));
        }
        Ok(Node { op, inputs, ty, origin: origin(text)? })
    }

    /// A number stands for a scalar constant, of the dtype of the first value after the `conditions`.
    fn operands(&mut self, text: &mut Cursor<'_>, conditions: usize) -> Result<Vec<Value>> {
        let mut operands = Vec::new();
        let mut more = text.sees("%") || text.sees_number();
        while more {
            if text.sees_number() {
                operands.push(Operand::Literal(*text));
                if !text.keyword("true") && !text.keyword("false") {
                    text.float::<f64>()?;
                }
            } else {
                operands.push(Operand::Value(self.value(text)?));
            }
            more = text.eat(",");
        }
        let dtype: Option<DType> = operands.iter().skip(conditions).find_map(|operand| match operand {
            Operand::Value(value) => Some(self.graph.dtype(*value)),
            Operand::Literal(_) => None,
        });
        let resolve = |operand| match operand {
            Operand::Value(value) => Ok(value),
            Operand::Literal(mut at) => {
                let dtype = dtype.ok_or_else(|| at.error("no other operand gives this number a dtype"))?;
                let tensor = Tensor::scalar(dtype, scalar(&mut at, dtype)?);
                if at.sees(".") {
                    return Err(at.expected("an integer"));
                }
                let ty = tensor.ty();
                Ok(self.push(Node { op: Op::Const(tensor), inputs: Vec::new(), ty, origin: Arc::default() }))
            }
        };
        operands.into_iter().map(resolve).collect()
    }

    fn value(&self, text: &mut Cursor<'_>) -> Result<Value> {
        let start = *text;
        text.expect("%")?;
        self.labels.get(&text.label()?).copied().ok_or_else(|| start.expected("a value that is already defined"))
    }

    fn outputs(&mut self, text: &mut Cursor<'_>) -> Result<()> {
        text.list("}", |text| {
            let value = self.value(text)?;
            let name = if text.keyword("as") { text.name()? } else { format!("output{}", self.graph.outputs.len()) };
            self.graph.outputs.push(Output { name, value });
            Ok(())
        })
        .map(drop)
    }
}

fn declared(text: &mut Cursor<'_>, names: &HashMap<String, usize>) -> Result<usize> {
    let start = *text;
    names.get(&text.label()?).copied().ok_or_else(|| start.expected("a name that is declared"))
}

fn origin(text: &mut Cursor<'_>) -> Result<Arc<Origin>> {
    let start = *text;
    let fields = if text.keyword_then("from", "(") { text.list(")", Cursor::name)? } else { Vec::new() };
    if fields.len() > 4 {
        return Err(start.error("an origin has a name, an op, a module and a line, and no more"));
    }
    let mut fields = fields.into_iter();
    let [name, op, module, line] = std::array::from_fn(|_| fields.next().unwrap_or_default());
    Ok(Arc::new(Origin { name, op, module, line }))
}
