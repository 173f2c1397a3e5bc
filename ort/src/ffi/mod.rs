//! Everything that touches ONNX Runtime's C API.
//!
//! Its objects are passed on as references, which a callback makes once from the pointers that it is given. They are
//! valid for that call, and the lifetimes keep them from outliving it.
#![allow(unsafe_code)]

/// Calls a function of the API that returns a status. Needs an `unsafe` block, with the function's own conditions.
macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),*)) => {
        $api.checked(stringify!($function), ($api.0.$function)($($argument),*))
    };
}

/// Calls a function whose last parameter receives its result, which starts as `$empty`.
macro_rules! get {
    ($api:expr, $function:ident($($argument:expr),*), $empty:expr) => {{
        let mut result = $empty;
        call!($api, $function($($argument,)* (&raw mut result).cast())).map(|()| result)
    }};
}

mod abi;
mod api;
mod graph;
pub mod plugin;
