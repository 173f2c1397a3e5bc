//! Reads tensors from what `torch.save` wrote, and executes nothing.
//!
//! A pickle is a program for a stack machine that can import and call anything. This reader only builds data: it
//! refuses a global that is not on its list, and records a call instead of making it.

use super::weights::{Strided, Weight};
use super::zip::Zip;
use crate::aten::ScalarType;
use crate::{Error, MAX_NESTING, Result};

const MAX_PICKLE_BYTES: usize = 64 << 20;
/// Objects may be shared, so a small pickle can describe an enormous tree. This many are visited at most.
const MAX_VISITS: usize = 1 << 22;

/// Besides these, PyTorch's dtypes and storage types are allowed, and torchao's classes.
const ALLOWED: &[&str] = &[
    "collections.OrderedDict",
    "torch.Size",
    "torch.Tensor",
    "torch.device",
    "torch.nn.parameter.Parameter",
    "torch.serialization._get_layout",
    "torch.storage.UntypedStorage",
    "torch._tensor._rebuild_from_type_v2",
    "torch._utils._rebuild_parameter",
    "torch._utils._rebuild_parameter_with_state",
    "torch._utils._rebuild_tensor_v2",
    "torch._utils._rebuild_tensor_v3",
    "torch._utils._rebuild_wrapper_subclass",
];

fn is_allowed(global: &str) -> bool {
    let sub_byte = ["torch.int", "torch.uint"]
        .iter()
        .any(|kind| global.strip_prefix(kind).is_some_and(|bits| bits.parse::<u8>().is_ok()));
    ALLOWED.contains(&global) || ScalarType::from_python(global).is_some() || sub_byte || global.starts_with("torchao.")
}

/// An index among the machine's objects. Objects refer to each other this way, so sharing and cycles cost nothing.
type Id = usize;

enum Object {
    Int(i64),
    Text(String),
    Global(String),
    /// A tuple, a list, or a dict's keys and values in turn.
    Items(Vec<Id>),
    /// The call of a global with a tuple of arguments. `items` were then set in its result.
    Call {
        function: Id,
        arguments: Id,
        items: Vec<Id>,
    },
    /// A storage, named by a tuple.
    Persistent(Id),
    Other,
}

/// The tensor, or the table of tensors, in a `torch.save` archive. `name` is the archive's own path.
pub fn load(mut zip: Zip, name: &str) -> Result<Option<Weight>> {
    super::archive::require_little_endian(&mut zip)?;
    let program = zip.read("data.pkl")?;
    if program.len() > MAX_PICKLE_BYTES {
        return Err(Error::over_limit(format!("the size of the pickle in `{name}` in bytes"), MAX_PICKLE_BYTES));
    }
    let mut machine = Machine { rest: &program, ..Machine::default() };
    let root = machine.run().ok_or_else(|| match &machine.refused {
        Some(global) => Error::unsupported(format!(
            "`{name}` is a pickle that needs `{global}`. latite executes no pickle, and reads only tensors and \
             torchao's tensor subclasses from one"
        )),
        None => Error::malformed(format!("`{name}` holds a damaged pickle, or one with more than data in it")),
    })?;
    Reader { objects: &machine.objects, zip, name, visits: 0 }.weight(root, 0)
}

#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    objects: Vec<Object>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: std::collections::HashMap<usize, Id>,
    refused: Option<String>,
}

impl<'a> Machine<'a> {
    fn run(&mut self) -> Option<Id> {
        loop {
            match self.take(1)?[0] {
                b'.' => return self.stack.pop(),
                opcode => {
                    if let Some(object) = self.step(opcode)? {
                        self.stack.push(self.objects.len());
                        self.objects.push(object);
                    }
                }
            }
        }
    }

    /// The object that the instruction pushes, if any. The comments give the opcodes' names.
    fn step(&mut self, opcode: u8) -> Option<Option<Object>> {
        let object = match opcode {
            b'N' | 0x88 | 0x89 => Object::Other,                    // NONE, NEWTRUE, NEWFALSE
            b'G' => self.take(8).map(|_| Object::Other)?,           // BINFLOAT
            b'K' => Object::Int(self.unsigned(1)? as i64),          // BININT1
            b'M' => Object::Int(self.unsigned(2)? as i64),          // BININT2
            b'J' => Object::Int((self.unsigned(4)? as i32).into()), // BININT
            0x8a => long(self.counted(1)?),                         // LONG1
            b'X' => Object::Text(self.text(4)?),                    // BINUNICODE
            0x8c => Object::Text(self.text(1)?),                    // SHORT_BINUNICODE
            b')' | b']' | b'}' => Object::Items(Vec::new()),        // EMPTY_TUPLE, EMPTY_LIST, EMPTY_DICT
            b't' => Object::Items(self.pop_to_mark()?),             // TUPLE
            0x85..=0x87 => Object::Items(self.pop((opcode - 0x84).into())?), // TUPLE1, TUPLE2, TUPLE3
            b'Q' => Object::Persistent(self.stack.pop()?),          // BINPERSID
            b'c' => self.line().zip(self.line()).and_then(|(module, name)| self.global(module, name))?, // GLOBAL
            0x93 => self.stack_global()?,                           // STACK_GLOBAL
            b'R' | 0x81 => {
                // REDUCE, NEWOBJ
                let (arguments, function) = (self.stack.pop()?, self.stack.pop()?);
                Object::Call { function, arguments, items: Vec::new() }
            }
            _ => return self.rearrange(opcode).map(|()| None),
        };
        Some(Some(object))
    }

    fn rearrange(&mut self, opcode: u8) -> Option<()> {
        match opcode {
            0x80 => self.take(1).map(drop),                                         // PROTO
            0x95 => self.take(8).map(drop),                                         // FRAME
            b'b' => self.stack.pop().map(drop),                                     // BUILD
            b'a' => self.pop(1).and_then(|items| self.extend(items)),               // APPEND
            b's' => self.pop(2).and_then(|items| self.extend(items)),               // SETITEM
            b'e' | b'u' => self.pop_to_mark().and_then(|items| self.extend(items)), // APPENDS, SETITEMS
            b'q' => self.unsigned(1).and_then(|key| self.remember(key)),            // BINPUT
            b'r' => self.unsigned(4).and_then(|key| self.remember(key)),            // LONG_BINPUT
            0x94 => self.remember(self.memo.len()),                                 // MEMOIZE
            b'h' => self.unsigned(1).and_then(|key| self.recall(key)),              // BINGET
            b'j' => self.unsigned(4).and_then(|key| self.recall(key)),              // LONG_BINGET
            b'(' => {
                // MARK
                self.marks.push(self.stack.len());
                Some(())
            }
            _ => None,
        }
    }

    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    fn unsigned(&mut self, width: usize) -> Option<usize> {
        Some(self.take(width)?.iter().rev().fold(0, |high, &byte| high << 8 | usize::from(byte)))
    }

    fn counted(&mut self, width: usize) -> Option<&'a [u8]> {
        self.unsigned(width).and_then(|count| self.take(count))
    }

    fn text(&mut self, width: usize) -> Option<String> {
        Some(String::from_utf8_lossy(self.counted(width)?).into())
    }

    fn line(&mut self) -> Option<&'a str> {
        let end = self.rest.iter().position(|&byte| byte == b'\n')?;
        str::from_utf8(&self.take(end + 1)?[..end]).ok()
    }

    fn global(&mut self, module: &str, name: &str) -> Option<Object> {
        const LONGEST: usize = 200;
        let global: String = module.chars().chain(['.']).chain(name.chars()).take(LONGEST).collect();
        if is_allowed(&global) {
            return Some(Object::Global(global));
        }
        self.refused = Some(global);
        None
    }

    fn stack_global(&mut self) -> Option<Object> {
        let (name, module) = (self.stack.pop()?, self.stack.pop()?);
        let objects = std::mem::take(&mut self.objects);
        let (Object::Text(module), Object::Text(name)) = (&objects[module], &objects[name]) else { return None };
        let global = self.global(module, name);
        self.objects = objects;
        global
    }

    fn pop(&mut self, count: usize) -> Option<Vec<Id>> {
        Some(self.stack.split_off(self.stack.len().checked_sub(count)?))
    }

    fn pop_to_mark(&mut self) -> Option<Vec<Id>> {
        let mark = self.marks.pop()?;
        self.pop(self.stack.len().checked_sub(mark)?)
    }

    fn extend(&mut self, more: Vec<Id>) -> Option<()> {
        let (Object::Items(items) | Object::Call { items, .. }) = &mut self.objects[*self.stack.last()?] else {
            return None;
        };
        items.extend(more);
        Some(())
    }

    fn remember(&mut self, key: usize) -> Option<()> {
        self.memo.insert(key, *self.stack.last()?);
        Some(())
    }

    fn recall(&mut self, key: usize) -> Option<()> {
        self.stack.push(*self.memo.get(&key)?);
        Some(())
    }
}

/// A little-endian two's complement integer of any length.
fn long(bytes: &[u8]) -> Object {
    let sign = -i64::from(bytes.last().is_some_and(|&last| last >= 0x80));
    if bytes.len() > 8 {
        Object::Other
    } else {
        Object::Int(bytes.iter().rev().fold(sign, |high, &byte| high << 8 | i64::from(byte)))
    }
}

/// Finds the tensors among the objects that a pickle built.
struct Reader<'a> {
    objects: &'a [Object],
    zip: Zip,
    name: &'a str,
    visits: usize,
}

impl<'a> Reader<'a> {
    fn weight(&mut self, id: Id, depth: usize) -> Result<Option<Weight>> {
        if depth > MAX_NESTING {
            return Err(Error::over_limit(format!("the nesting of the pickle in `{}`", self.name), MAX_NESTING));
        }
        match &self.objects[id] {
            Object::Items(items) => self.table(items, depth),
            Object::Call { function, arguments, items } => match (self.text(*function), self.items(*arguments)) {
                ("collections.OrderedDict", _) => self.table(items, depth),
                ("torch._tensor._rebuild_from_type_v2", &[rebuild, _, arguments, attributes]) => {
                    match self.text(rebuild) {
                        "torch._utils._rebuild_wrapper_subclass" => self.weight(attributes, depth + 1),
                        function => self.rebuilt(function, self.items(arguments), depth),
                    }
                }
                (function, arguments) => self.rebuilt(function, arguments, depth),
            },
            _ => Ok(None),
        }
    }

    fn table(&mut self, items: &[Id], depth: usize) -> Result<Option<Weight>> {
        self.visits += items.len();
        if self.visits > MAX_VISITS {
            return Err(Error::over_limit(format!("the number of objects in `{}`", self.name), MAX_VISITS));
        }
        let mut parts = Vec::new();
        for pair in items.chunks_exact(2) {
            let key = self.text(pair[0]);
            self.visits += key.len() / 16;
            parts.extend(self.weight(pair[1], depth + 1)?.map(|weight| (key.to_owned(), weight)));
        }
        Ok(Some(Weight::Parts(parts)))
    }

    fn rebuilt(&mut self, function: &str, arguments: &[Id], depth: usize) -> Result<Option<Weight>> {
        match (function.strip_prefix("torch._utils._rebuild_"), arguments) {
            (Some("parameter" | "parameter_with_state"), &[data, ..]) => self.weight(data, depth + 1),
            (Some("tensor_v2" | "tensor_v3"), _) => {
                let damaged = || Error::malformed(format!("`{}` holds a damaged tensor", self.name));
                let (key, mut tensor) = self.tensor(function, arguments).ok_or_else(damaged)?;
                tensor.bytes = self.zip.read(&format!("data/{key}"))?;
                Ok(Some(Weight::Tensor(tensor)))
            }
            _ => Ok(None),
        }
    }

    /// The key of the tensor's storage, and the tensor without its bytes.
    fn tensor(&self, function: &str, arguments: &[Id]) -> Option<(&'a str, Strided)> {
        let &[storage, offset, sizes, strides, ..] = arguments else { return None };
        let &Object::Persistent(storage) = &self.objects[storage] else { return None };
        let &[_, storage_type, key, ..] = self.items(storage) else { return None };
        let dtype = if function.ends_with("v3") { *arguments.get(6)? } else { storage_type };
        let counts = |id| {
            let items = Some(self.items(id)).filter(|items| items.len() <= latite_ir::MAX_RANK)?;
            items.iter().map(|&item| self.count(item)).collect::<Option<Vec<_>>>()
        };
        let tensor = Strided {
            storage: format!("{}/{}", self.name, self.text(key)),
            bytes: Default::default(),
            dtype: ScalarType::from_python(self.text(dtype))?,
            sizes: counts(sizes)?,
            strides: counts(strides)?,
            offset: self.count(offset)?,
        };
        Some((self.text(key), tensor))
    }

    fn text(&self, id: Id) -> &'a str {
        if let Object::Text(text) | Object::Global(text) = &self.objects[id] { text } else { "" }
    }

    fn items(&self, id: Id) -> &'a [Id] {
        if let Object::Items(items) = &self.objects[id] { items } else { &[] }
    }

    fn count(&self, id: Id) -> Option<usize> {
        if let Object::Int(value) = self.objects[id] { value.try_into().ok() } else { None }
    }
}
