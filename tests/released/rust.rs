// Generated from a release by freeze_rust.py. Never edit it: what breaks here breaks for users.
#![allow(warnings, unsafe_code, clippy::all)]

const fn any<T>() -> T { unreachable!() }
const fn own<T>(_: &T) -> T { unreachable!() }
fn first<T>(_: impl IntoIterator<Item = T>) -> T { unreachable!() }

fn _0() { const _: &str = latite::DEFAULT_METHOD; }
fn _1() { own::<std::string::String>(&any::<latite::Check>().device); }
fn _2() { own::<f64>(&any::<latite::Check>().tolerance); }
fn _3() { own::<std::vec::Vec<latite::Comparison>>(&any::<latite::Check>().results); }
fn _4() { own::<std::option::Option<latite::Culprit>>(&any::<latite::Check>().culprit); }
fn _5(a0: &latite::Check) { std::mem::forget::<bool>(latite::Check::passed(a0)); }
fn _6() { fn has(_: &(impl std::clone::Clone + std::cmp::PartialEq + std::fmt::Debug + std::fmt::Display + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::Check>()); }
fn _7() { own::<std::string::String>(&any::<latite::Comparison>().name); }
fn _8() { own::<latite::ir::Type>(&any::<latite::Comparison>().ty); }
fn _9() { own::<f64>(&any::<latite::Comparison>().error); }
fn _10() { own::<std::option::Option<(usize, latite::ir::Scalar, latite::ir::Scalar)>>(&any::<latite::Comparison>().worst); }
fn _11() { fn has(_: &(impl std::clone::Clone + std::cmp::PartialEq + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::Comparison>()); }
fn _12() { own::<&'static str>(&any::<latite::Culprit>().op); }
fn _13() { own::<latite::ir::Origin>(&any::<latite::Culprit>().origin); }
fn _14() { own::<latite::Comparison>(&any::<latite::Culprit>().comparison); }
fn _15() { fn has(_: &(impl std::clone::Clone + std::cmp::PartialEq + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::Culprit>()); }
fn _16(a0: impl std::convert::Into<latite::Model>, a1: &latite::Options, a2: &latite_runtime::Device, a3: std::option::Option<std::vec::Vec<(std::string::String, latite_runtime::Tensor)>>) { std::mem::forget::<latite::Result<latite::Check>>(latite::check(a0, a1, a2, a3)); }
fn _17(a0: impl std::iter::IntoIterator<Item = std::ffi::OsString>) { std::mem::forget::<u8>(latite::cli::main(a0)); }
fn _18(a0: impl std::iter::IntoIterator<Item = std::string::String>) { std::mem::forget::<latite::Result<latite::Options>>(latite::cli::parse_options(a0)); }
fn _19(a0: impl std::ops::Fn(&[latite::ir::Type], &[(std::string::String, std::vec::Vec<latite::ir::Float>)]) -> latite::Result<std::vec::Vec<latite::ir::Type>, std::string::String> + std::marker::Send + std::marker::Sync + 'static) { std::mem::forget::<latite::CustomOp>(latite::CustomOp::new(a0)); }
fn _20(a0: latite::CustomOp, a1: impl std::convert::Into<std::string::String>) { std::mem::forget::<latite::CustomOp>(latite::CustomOp::with_glsl(a0, a1)); }
fn _21(a0: latite::CustomOp, a1: impl std::ops::Fn(&latite::ir::Foreign, &[&latite_runtime::Tensor]) -> latite::Result<latite_runtime::Tensor, std::string::String> + std::marker::Send + std::marker::Sync + 'static) { std::mem::forget::<latite::CustomOp>(latite::CustomOp::with_cpu(a0, a1)); }
fn _22() { fn has(_: &(impl std::clone::Clone + std::marker::Send + std::marker::Sync + std::marker::Unpin)) {} has(&any::<latite::CustomOp>()); }
fn _23(a0: &mut latite::CustomOps, a1: impl std::convert::Into<std::string::String>, a2: latite::CustomOp) { std::mem::forget::<()>(latite::CustomOps::register(a0, a1, a2)); }
fn _24(a0: &latite::CustomOps, a1: &mut latite_runtime::Session) { std::mem::forget::<()>(latite::CustomOps::install(a0, a1)); }
fn _25() { fn has(_: &(impl std::clone::Clone + std::default::Default + std::marker::Send + std::marker::Sync + std::marker::Unpin)) {} has(&any::<latite::CustomOps>()); }
fn _26() { latite::Error::Import(any::<_>()); }
fn _27() { std::mem::forget::<&_>(own(&(match any::<latite::Error>() { latite::Error::Import { 0: it, .. } => it, _ => any() })).cause()); }
fn _28() { fn has(_: &(impl std::error::Error + std::fmt::Debug + std::fmt::Display + std::marker::Send + std::marker::Sync + std::marker::Unpin)) {} has(&(match any::<latite::Error>() { latite::Error::Import { 0: it, .. } => it, _ => any() })); }
fn _29() { latite::Error::Refused(any::<latite::report::Refusal>()); }
fn _30() { latite::Error::Option(any::<std::string::String>()); }
fn _31() { latite::Error::Target(any::<_>()); }
fn _32() { fn has(_: &(impl std::error::Error + std::fmt::Debug + std::fmt::Display + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&(match any::<latite::Error>() { latite::Error::Target { 0: it, .. } => it, _ => any() })); }
fn _33() { latite::Error::Graph(any::<latite::ir::Error>()); }
fn _34() { latite::Error::Pass(any::<_>()); }
fn _35() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::error::Error + std::fmt::Debug + std::fmt::Display + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&(match any::<latite::Error>() { latite::Error::Pass { 0: it, .. } => it, _ => any() })); }
fn _36() { latite::Error::Shader(any::<_>()); }
fn _37() { fn has(_: &(impl std::error::Error + std::fmt::Debug + std::fmt::Display + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&(match any::<latite::Error>() { latite::Error::Shader { 0: it, .. } => it, _ => any() })); }
fn _38() { latite::Error::Cpu(any::<_>()); }
fn _39() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::error::Error + std::fmt::Debug + std::fmt::Display + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&(match any::<latite::Error>() { latite::Error::Cpu { 0: it, .. } => it, _ => any() })); }
fn _40() { latite::Error::Program(any::<_>()); }
fn _41() { fn has(_: &(impl std::error::Error + std::fmt::Debug + std::fmt::Display + std::marker::Send + std::marker::Sync + std::marker::Unpin)) {} has(&(match any::<latite::Error>() { latite::Error::Program { 0: it, .. } => it, _ => any() })); }
fn _42() { latite::Error::Runtime(any::<latite_runtime::Error>()); }
fn _43() { latite::Error::Write{path: any::<std::path::PathBuf>(), cause: any::<std::io::Error>()}; }
fn _44() { fn has<It: for<'r> std::convert::From<latite::report::Refusal>>() {} has::<latite::Error>(); }
fn _45() { fn has<It: for<'r> std::convert::From<latite::ir::Error>>() {} has::<latite::Error>(); }
fn _46() { fn has<It: for<'r> std::convert::From<latite_runtime::Error>>() {} has::<latite::Error>(); }
fn _47() { fn has<It: for<'r> std::convert::From<std::io::Error>>() {} has::<latite::Error>(); }
fn _48() { fn has(_: &(impl std::error::Error + std::fmt::Debug + std::fmt::Display + std::marker::Send + std::marker::Sync + std::marker::Unpin)) {} has(&any::<latite::Error>()); }
fn _49<T, E>() { let _: std::result::Result<T, E> = any::<latite::Result<T, E>>(); }
fn _50(a0: impl std::convert::Into<latite::Model>, a1: &latite::Options) { std::mem::forget::<latite::Result<latite::Lowered>>(latite::lower(a0, a1)); }
fn _51(a0: impl std::iter::IntoIterator<Item = (impl std::convert::Into<std::string::String>, latite::Model)>, a1: &latite::Options) { std::mem::forget::<latite::Result<latite::Lowered>>(latite::lower_methods(a0, a1)); }
fn _52(a0: &latite::Lowered) { std::mem::forget::<&_>(latite::Lowered::program(a0)); }
fn _53() { own::<std::string::String>(&(*latite::Lowered::program(any())).target); }
fn _54() { own::<std::vec::Vec<u64>>(&(*latite::Lowered::program(any())).blobs); }
fn _55() { own::<std::vec::Vec<_>>(&(*latite::Lowered::program(any())).pools); }
fn _56() { own::<bool>(&first(own(&(*latite::Lowered::program(any())).pools)).mutable); }
fn _57() { own::<u64>(&first(own(&(*latite::Lowered::program(any())).pools)).bytes); }
fn _58() { own::<std::vec::Vec<(u64, u32)>>(&first(own(&(*latite::Lowered::program(any())).pools)).contents); }
fn _59() { fn has(_: &(impl std::clone::Clone + std::cmp::PartialEq + std::default::Default + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&first(own(&(*latite::Lowered::program(any())).pools))); }
fn _60() { own::<std::vec::Vec<_>>(&(*latite::Lowered::program(any())).states); }
fn _61() { own::<std::string::String>(&first(own(&(*latite::Lowered::program(any())).states)).name); }
fn _62() { own::<latite_runtime::DType>(&first(own(&(*latite::Lowered::program(any())).states)).dtype); }
fn _63() { own::<std::vec::Vec<u64>>(&first(own(&(*latite::Lowered::program(any())).states)).shape); }
fn _64() { own::<u32>(&first(own(&(*latite::Lowered::program(any())).states)).pool); }
fn _65() { own::<u64>(&first(own(&(*latite::Lowered::program(any())).states)).offset); }
fn _66() { fn has(_: &(impl std::clone::Clone + std::cmp::PartialEq + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&first(own(&(*latite::Lowered::program(any())).states))); }
fn _67() { own::<std::vec::Vec<_>>(&(*latite::Lowered::program(any())).shaders); }
fn _68() { own::<std::vec::Vec<u32>>(&first(own(&(*latite::Lowered::program(any())).shaders)).spirv); }
fn _69() { own::<_>(&first(own(&(*latite::Lowered::program(any())).shaders)).requires); }
fn _70() { own::<std::vec::Vec<latite_runtime::Feature>>(&first(own(&(*latite::Lowered::program(any())).shaders)).requires.features); }
fn _71() { own::<_>(&first(own(&(*latite::Lowered::program(any())).shaders)).requires.limits); }
fn _72() { own::<u32>(&first(own(&(*latite::Lowered::program(any())).shaders)).requires.limits.storage_buffers); }
fn _73() { own::<u32>(&first(own(&(*latite::Lowered::program(any())).shaders)).requires.limits.storage_images); }
fn _74() { own::<u64>(&first(own(&(*latite::Lowered::program(any())).shaders)).requires.limits.storage_buffer_range); }
fn _75() { own::<u32>(&first(own(&(*latite::Lowered::program(any())).shaders)).requires.limits.image_extent); }
fn _76() { own::<u32>(&first(own(&(*latite::Lowered::program(any())).shaders)).requires.limits.invocations); }
fn _77() { own::<u32>(&first(own(&(*latite::Lowered::program(any())).shaders)).requires.limits.shared_bytes); }
fn _78() { std::mem::forget::<[(&'static str, u64); 6]>(own(&first(own(&(*latite::Lowered::program(any())).shaders)).requires.limits).named()); }
fn _79() { std::mem::forget::<_>(own(&first(own(&(*latite::Lowered::program(any())).shaders)).requires.limits).least(any::<&_>())); }
fn _80() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::default::Default + std::fmt::Debug + std::hash::Hash + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&first(own(&(*latite::Lowered::program(any())).shaders)).requires.limits); }
fn _81() { own::<std::option::Option<_>>(&first(own(&(*latite::Lowered::program(any())).shaders)).requires.matrix_shape); }
fn _82() { own::<u32>(&first(own(&first(own(&(*latite::Lowered::program(any())).shaders)).requires.matrix_shape)).m); }
fn _83() { own::<u32>(&first(own(&first(own(&(*latite::Lowered::program(any())).shaders)).requires.matrix_shape)).n); }
fn _84() { own::<u32>(&first(own(&first(own(&(*latite::Lowered::program(any())).shaders)).requires.matrix_shape)).k); }
fn _85() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::Ord + std::cmp::PartialEq + std::cmp::PartialOrd + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&first(own(&first(own(&(*latite::Lowered::program(any())).shaders)).requires.matrix_shape))); }
fn _86() { own::<std::option::Option<u32>>(&first(own(&(*latite::Lowered::program(any())).shaders)).requires.subgroup_size); }
fn _87() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::default::Default + std::fmt::Debug + std::hash::Hash + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&first(own(&(*latite::Lowered::program(any())).shaders)).requires); }
fn _88() { std::mem::forget::<bool>(own(&first(own(&(*latite::Lowered::program(any())).shaders))).has_descriptors()); }
fn _89() { fn has(_: &(impl std::clone::Clone + std::cmp::PartialEq + std::default::Default + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&first(own(&(*latite::Lowered::program(any())).shaders))); }
fn _90() { own::<std::vec::Vec<_>>(&(*latite::Lowered::program(any())).methods); }
fn _91() { own::<std::string::String>(&first(own(&(*latite::Lowered::program(any())).methods)).name); }
fn _92() { own::<std::vec::Vec<latite::ir::Input>>(&first(own(&(*latite::Lowered::program(any())).methods)).inputs); }
fn _93() { own::<std::vec::Vec<latite::ir::InputValue>>(&first(own(&(*latite::Lowered::program(any())).methods)).input_values); }
fn _94() { own::<std::vec::Vec<latite::ir::Input>>(&first(own(&(*latite::Lowered::program(any())).methods)).outputs); }
fn _95() { own::<std::vec::Vec<latite::ir::Guard>>(&first(own(&(*latite::Lowered::program(any())).methods)).guards); }
fn _96() { own::<std::vec::Vec<_>>(&first(own(&(*latite::Lowered::program(any())).methods)).plans); }
fn _97() { own::<std::vec::Vec<latite::ir::Dim>>(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).plans)).when); }
fn _98() { own::<std::vec::Vec<_>>(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).plans)).values); }
fn _99() { own::<latite_runtime::DType>(&first(own(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).plans)).values)).dtype); }
fn _100() { own::<std::vec::Vec<latite::ir::Dim>>(&first(own(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).plans)).values)).shape); }
fn _101() { own::<std::option::Option<u32>>(&first(own(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).plans)).values)).blob); }
fn _102() { fn has(_: &(impl std::clone::Clone + std::cmp::PartialEq + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&first(own(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).plans)).values))); }
fn _103() { own::<std::vec::Vec<_>>(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).plans)).segments); }
fn _104() { fn has(_: &(impl std::clone::Clone + std::cmp::PartialEq + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&first(own(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).plans)).segments))); }
fn _105() { own::<std::vec::Vec<u32>>(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).plans)).outputs); }
fn _106() { fn has(_: &(impl std::clone::Clone + std::cmp::PartialEq + std::default::Default + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).plans))); }
fn _107() { own::<std::option::Option<_>>(&first(own(&(*latite::Lowered::program(any())).methods)).self_test); }
fn _108() { own::<std::vec::Vec<_>>(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).self_test)).inputs); }
fn _109() { own::<latite_runtime::DType>(&first(own(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).self_test)).inputs)).dtype); }
fn _110() { own::<std::vec::Vec<u64>>(&first(own(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).self_test)).inputs)).shape); }
fn _111() { own::<u32>(&first(own(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).self_test)).inputs)).blob); }
fn _112() { fn has(_: &(impl std::clone::Clone + std::cmp::PartialEq + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&first(own(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).self_test)).inputs))); }
fn _113() { own::<std::vec::Vec<_>>(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).self_test)).outputs); }
fn _114() { own::<f64>(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).self_test)).relative_tolerance); }
fn _115() { own::<f64>(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).self_test)).absolute_tolerance); }
fn _116() { fn has(_: &(impl std::clone::Clone + std::cmp::PartialEq + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&first(own(&first(own(&(*latite::Lowered::program(any())).methods)).self_test))); }
fn _117() { fn has(_: &(impl std::clone::Clone + std::cmp::PartialEq + std::default::Default + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&first(own(&(*latite::Lowered::program(any())).methods))); }
fn _118() { std::mem::forget::<std::result::Result<(), _>>(own(&(*latite::Lowered::program(any()))).verify()); }
fn _119() { fn has(_: &(impl std::clone::Clone + std::cmp::PartialEq + std::default::Default + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&(*latite::Lowered::program(any()))); }
fn _120(a0: &latite::Lowered, a1: impl std::convert::AsRef<std::path::Path>) { std::mem::forget::<latite::Result<u64>>(latite::Lowered::save(a0, a1)); }
fn _121(a0: &latite::Lowered) { std::mem::forget::<latite::Result<std::vec::Vec<u8>>>(latite::Lowered::to_bytes(a0)); }
fn _122(a0: &latite::Lowered, a1: &latite_runtime::Device) { std::mem::forget::<latite::Result<latite_runtime::Program>>(latite::Lowered::load(a0, a1)); }
fn _123() { fn has(_: &(impl std::marker::Send + std::marker::Sync + std::marker::Unpin)) {} has(&any::<latite::Lowered>()); }
fn _124(a1: &latite_runtime::ProgramFile, a2: &std::path::Path) { std::mem::forget::<latite::Result<u64>>(latite::save_program(any::<&_>(), a1, a2)); }
fn _125() { latite::Model::Path(any::<std::path::PathBuf>()); }
fn _126() { latite::Model::Bytes(any::<bytes::Bytes>()); }
fn _127() { latite::Model::Graph(any::<latite::ir::Graph>()); }
fn _128(a0: latite::Model, a1: &latite::Options) { std::mem::forget::<latite::Result<latite::ir::Graph>>(latite::Model::import(a0, a1)); }
fn _129() { fn has<It: for<'r> std::convert::From<latite::ir::Graph>>() {} has::<latite::Model>(); }
fn _130() { fn has<It: for<'r> std::convert::From<std::path::PathBuf>>() {} has::<latite::Model>(); }
fn _131() { fn has<It: for<'r> std::convert::From<&'r std::path::PathBuf>>() {} has::<latite::Model>(); }
fn _132() { fn has<It: for<'r> std::convert::From<&'r std::path::Path>>() {} has::<latite::Model>(); }
fn _133() { fn has<It: for<'r> std::convert::From<&'r str>>() {} has::<latite::Model>(); }
fn _134() { fn has(_: &(impl std::clone::Clone + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::Model>()); }
fn _135<'a>() { latite::Event::Progress{stage: any::<&'static str>(), done: any::<u64>(), total: any::<u64>()}; }
fn _136<'a>() { latite::Event::Graph{stage: any::<&'static str>(), graph: any::<&'a latite::ir::Graph>()}; }
fn _137<'a>() { latite::Event::Warning(any::<&'a str>()); }
fn _138() { fn has(_: &(impl std::clone::Clone + std::fmt::Debug + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::Event<'static>>()); }
fn _139() { let _: std::sync::Arc<(dyn std::ops::Fn(latite::Event<'_>) -> () + std::marker::Send + std::marker::Sync)> = any::<latite::Observer>(); }
fn _140() { own::<latite::Target>(&any::<latite::Options>().target); }
fn _141() { own::<bool>(&any::<latite::Options>().strict); }
fn _142() { own::<std::option::Option<usize>>(&any::<latite::Options>().max_partitions); }
fn _143() { own::<latite::Precision>(&any::<latite::Options>().precision); }
fn _144() { own::<latite::Storage>(&any::<latite::Options>().storage); }
fn _145() { own::<std::vec::Vec<latite::DimSetting>>(&any::<latite::Options>().dims); }
fn _146() { own::<std::vec::Vec<std::string::String>>(&any::<latite::Options>().keep_on_cpu); }
fn _147() { own::<bool>(&any::<latite::Options>().keep_islands_on_cpu); }
fn _148() { own::<latite::CustomOps>(&any::<latite::Options>().custom_ops); }
fn _149() { own::<std::option::Option<latite::Quantization>>(&any::<latite::Options>().quantize); }
fn _150() { own::<usize>(&any::<latite::Options>().group_size); }
fn _151() { own::<bool>(&any::<latite::Options>().fuse); }
fn _152() { own::<bool>(&any::<latite::Options>().tunable); }
fn _153() { own::<latite::SelfTest>(&any::<latite::Options>().self_test); }
fn _154() { own::<std::option::Option<latite::Observer>>(&any::<latite::Options>().observer); }
fn _155() { fn has(_: &(impl std::clone::Clone + std::default::Default + std::marker::Send + std::marker::Sync + std::marker::Unpin)) {} has(&any::<latite::Options>()); }
fn _156() { latite::Precision::F32; }
fn _157() { latite::Precision::F16; }
fn _158() { const _: () = assert!(latite::Precision::F32 as usize == 0 && latite::Precision::F16 as usize == 1); }
fn _159() { fn has(_: &(impl clap::ValueEnum + std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::default::Default + std::fmt::Debug + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::Precision>()); }
fn _160() { latite::Quantization::Q4; }
fn _161() { latite::Quantization::Dq8Q4; }
fn _162() { latite::Quantization::Q8; }
fn _163() { const _: () = assert!(latite::Quantization::Q4 as usize == 0 && latite::Quantization::Dq8Q4 as usize == 1 && latite::Quantization::Q8 as usize == 2); }
fn _164() { fn has(_: &(impl clap::ValueEnum + std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::Quantization>()); }
fn _165() { latite::SelfTest::None; }
fn _166() { latite::SelfTest::Generated; }
fn _167() { latite::SelfTest::Given(any::<std::vec::Vec<(std::string::String, latite_runtime::Tensor)>>()); }
fn _168() { fn has(_: &(impl std::clone::Clone + std::default::Default + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::SelfTest>()); }
fn _169() { latite::Storage::Auto; }
fn _170() { latite::Storage::Buffer; }
fn _171() { latite::Storage::Texture3d; }
fn _172() { const _: () = assert!(latite::Storage::Auto as usize == 0 && latite::Storage::Buffer as usize == 1 && latite::Storage::Texture3d as usize == 2); }
fn _173() { fn has(_: &(impl clap::ValueEnum + std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::default::Default + std::fmt::Debug + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::Storage>()); }
fn _174(a0: &str) { std::mem::forget::<latite::Result<latite::Target>>(latite::find_target(a0)); }
fn _175(a0: impl std::convert::Into<latite::Model>, a1: &latite::Options) { std::mem::forget::<latite::Result<latite::report::Report>>(latite::report(a0, a1)); }
fn _176() { own::<u32>(&any::<latite::report::Report>().schema_version); }
fn _177() { own::<std::string::String>(&any::<latite::report::Report>().model); }
fn _178() { own::<std::string::String>(&any::<latite::report::Report>().target); }
fn _179() { own::<std::collections::BTreeMap<std::string::String, i64>>(&any::<latite::report::Report>().sizes); }
fn _180() { own::<usize>(&any::<latite::report::Report>().vulkan_partitions); }
fn _181() { own::<std::vec::Vec<latite::report::OffGpuNode>>(&any::<latite::report::Report>().cpu_nodes); }
fn _182() { own::<std::vec::Vec<latite::report::OffGpuNode>>(&any::<latite::report::Report>().unsupported_nodes); }
fn _183() { own::<std::vec::Vec<latite::report::Blocker>>(&any::<latite::report::Report>().blockers); }
fn _184() { own::<std::vec::Vec<std::string::String>>(&any::<latite::report::Report>().notes); }
fn _185() { own::<std::vec::Vec<latite::report::SegmentFigures>>(&any::<latite::report::Report>().segments); }
fn _186() { own::<u64>(&any::<latite::report::Report>().transfer_bytes); }
fn _187() { own::<usize>(&any::<latite::report::Report>().dispatches); }
fn _188() { own::<u64>(&any::<latite::report::Report>().flops); }
fn _189() { own::<u64>(&any::<latite::report::Report>().weight_bytes); }
fn _190() { own::<u64>(&any::<latite::report::Report>().state_bytes); }
fn _191() { own::<u64>(&any::<latite::report::Report>().activation_bytes); }
fn _192() { own::<std::collections::BTreeMap<std::string::String, usize>>(&any::<latite::report::Report>().rewrites); }
fn _193() { own::<std::collections::BTreeMap<std::string::String, usize>>(&any::<latite::report::Report>().kernels); }
fn _194() { own::<std::collections::BTreeMap<std::string::String, usize>>(&any::<latite::report::Report>().fusions); }
fn _195() { own::<std::vec::Vec<_>>(&any::<latite::report::Report>().quantized); }
fn _196() { own::<std::string::String>(&first(own(&any::<latite::report::Report>().quantized)).name); }
fn _197() { own::<[usize; 2]>(&first(own(&any::<latite::report::Report>().quantized)).shape); }
fn _198() { own::<u64>(&first(own(&any::<latite::report::Report>().quantized)).bytes_before); }
fn _199() { own::<u64>(&first(own(&any::<latite::report::Report>().quantized)).bytes_after); }
fn _200() { own::<f64>(&first(own(&any::<latite::report::Report>().quantized)).relative_error); }
fn _201() { fn has(_: &(impl serde::Serialize + std::clone::Clone + std::cmp::PartialEq + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&first(own(&any::<latite::report::Report>().quantized))); }
fn _202() { own::<u64>(&any::<latite::report::Report>().quantized_bytes_saved); }
fn _203(a0: &latite::report::Report) { std::mem::forget::<std::string::String>(latite::report::Report::dot(a0)); }
fn _204(a0: &latite::report::Report) { std::mem::forget::<std::string::String>(latite::report::Report::summary(a0)); }
fn _205(a0: &latite::report::Report) { std::mem::forget::<std::string::String>(latite::report::Report::json(a0)); }
fn _206(a0: &latite::report::Report) { std::mem::forget::<std::string::String>(latite::report::Report::html(a0)); }
fn _207() { fn has(_: &(impl serde::Serialize + std::clone::Clone + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::report::Report>()); }
fn _208() { own::<std::vec::Vec<std::string::String>>(&any::<latite::report::Blocker>().ops); }
fn _209() { own::<&'static str>(&any::<latite::report::Blocker>().code); }
fn _210() { own::<std::string::String>(&any::<latite::report::Blocker>().reason); }
fn _211() { own::<std::string::String>(&any::<latite::report::Blocker>().remedy); }
fn _212() { own::<std::vec::Vec<std::string::String>>(&any::<latite::report::Blocker>().nodes); }
fn _213() { own::<std::option::Option<latite::report::Outcome>>(&any::<latite::report::Blocker>().alone); }
fn _214() { own::<std::option::Option<latite::report::Outcome>>(&any::<latite::report::Blocker>().with_earlier); }
fn _215() { fn has(_: &(impl serde::Serialize + std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::report::Blocker>()); }
fn _216() { own::<usize>(&any::<latite::report::Outcome>().vulkan_partitions); }
fn _217() { own::<u64>(&any::<latite::report::Outcome>().transfer_bytes); }
fn _218() { fn has(_: &(impl serde::Serialize + std::clone::Clone + std::cmp::Eq + std::cmp::Ord + std::cmp::PartialEq + std::cmp::PartialOrd + std::fmt::Debug + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::report::Outcome>()); }
fn _219() { own::<&'static str>(&any::<latite::report::SegmentFigures>().backend); }
fn _220() { own::<usize>(&any::<latite::report::SegmentFigures>().nodes); }
fn _221() { own::<usize>(&any::<latite::report::SegmentFigures>().dispatches); }
fn _222() { own::<u64>(&any::<latite::report::SegmentFigures>().flops); }
fn _223() { own::<u64>(&any::<latite::report::SegmentFigures>().bytes_in); }
fn _224() { own::<u64>(&any::<latite::report::SegmentFigures>().bytes_out); }
fn _225() { fn has(_: &(impl serde::Serialize + std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::report::SegmentFigures>()); }
fn _226() { own::<std::string::String>(&any::<latite::report::OffGpuNode>().name); }
fn _227() { own::<std::string::String>(&any::<latite::report::OffGpuNode>().op); }
fn _228() { own::<std::string::String>(&any::<latite::report::OffGpuNode>().reason); }
fn _229() { own::<&'static str>(&any::<latite::report::OffGpuNode>().code); }
fn _230() { own::<std::string::String>(&any::<latite::report::OffGpuNode>().remedy); }
fn _231() { own::<std::string::String>(&any::<latite::report::OffGpuNode>().module); }
fn _232() { own::<std::string::String>(&any::<latite::report::OffGpuNode>().line); }
fn _233() { own::<&'static str>(&any::<latite::report::OffGpuNode>().primitive); }
fn _234() { own::<std::vec::Vec<std::string::String>>(&any::<latite::report::OffGpuNode>().operands); }
fn _235() { own::<std::string::String>(&any::<latite::report::OffGpuNode>().result); }
fn _236() { own::<usize>(&any::<latite::report::OffGpuNode>().segment); }
fn _237() { fn has(_: &(impl serde::Serialize + std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::fmt::Display + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::report::OffGpuNode>()); }
fn _238() { latite::report::Refusal::Strict{nodes: any::<std::vec::Vec<latite::report::OffGpuNode>>()}; }
fn _239() { latite::report::Refusal::UnknownOps{nodes: any::<std::vec::Vec<latite::report::OffGpuNode>>()}; }
fn _240() { latite::report::Refusal::TooManyPartitions{found: any::<usize>(), most: any::<usize>()}; }
fn _241() { fn has<It: for<'r> std::convert::From<latite::report::Refusal>>() {} has::<latite::Error>(); }
fn _242() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::error::Error + std::fmt::Debug + std::fmt::Display + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::report::Refusal>()); }
fn _243() { own::<std::string::String>(&any::<latite::DimSetting>().name); }
fn _244() { own::<i64>(&any::<latite::DimSetting>().min); }
fn _245() { own::<i64>(&any::<latite::DimSetting>().max); }
fn _246() { latite::DimSetting {name: any(), min: any(), max: any()}; }
fn _247() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::fmt::Display + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe + std::str::FromStr)) {} has(&any::<latite::DimSetting>()); }
fn _248() { const _: usize = latite::ir::MAX_RANK; }
fn _249(a0: &mut latite::ir::Builder, a1: std::option::Option<latite::ir::Value>) { std::mem::forget::<std::option::Option<latite::ir::Value>>(latite::ir::Builder::set_condition(a0, a1)); }
fn _250(a0: &mut latite::ir::Builder, a1: usize) { std::mem::forget::<()>(latite::ir::Builder::forget_guards(a0, a1)); }
fn _251(a0: &latite::ir::Builder, a1: latite::ir::Value) { std::mem::forget::<std::option::Option<std::vec::Vec<latite::ir::Dim>>>(latite::ir::Builder::known_sizes(a0, a1)); }
fn _252(a0: &mut latite::ir::Builder, a1: latite::ir::Value) { std::mem::forget::<latite::ir::Result<latite::ir::Dim>>(latite::ir::Builder::item(a0, a1)); }
fn _253(a0: &mut latite::ir::Builder, a1: latite::ir::Value, a2: i64, a3: std::option::Option<i64>, a4: i64) { std::mem::forget::<latite::ir::Result<latite::ir::Dim>>(latite::ir::Builder::item_within(a0, a1, a2, a3, a4)); }
fn _254(a0: &mut latite::ir::Builder, a1: latite::ir::Value) { std::mem::forget::<latite::ir::Result<std::vec::Vec<latite::ir::Dim>>>(latite::ir::Builder::items(a0, a1)); }
fn _255(a0: &mut latite::ir::Builder, a1: latite::ir::Value, a2: i64) { std::mem::forget::<latite::ir::Result<std::vec::Vec<latite::ir::Dim>>>(latite::ir::Builder::items_from(a0, a1, a2)); }
fn _256(a0: &latite::ir::Builder, a1: latite::ir::Value, a2: usize) { std::mem::forget::<latite::ir::Result<latite::ir::Dim>>(latite::ir::Builder::extent(a0, a1, a2)); }
fn _257(a0: &mut latite::ir::Builder, a1: latite::ir::Value, a2: &[latite::ir::Dim]) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::reshape(a0, a1, a2)); }
fn _258(a0: &mut latite::ir::Builder, a1: latite::ir::Value, a2: usize) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::unsqueeze(a0, a1, a2)); }
fn _259(a0: &mut latite::ir::Builder, a1: latite::ir::Value, a2: &[usize]) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::squeeze(a0, a1, a2)); }
fn _260(a0: &mut latite::ir::Builder, a1: latite::ir::Value, a2: &[usize]) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::permute(a0, a1, a2)); }
fn _261(a0: &mut latite::ir::Builder, a1: latite::ir::Value, a2: usize, a3: usize) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::transpose(a0, a1, a2, a3)); }
fn _262(a0: &mut latite::ir::Builder, a1: latite::ir::Value, a2: &[latite::ir::Dim]) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::expand(a0, a1, a2)); }
fn _263(a0: &mut latite::ir::Builder, a1: latite::ir::Value, a2: usize, a3: impl std::convert::Into<latite::ir::Dim>, a4: impl std::convert::Into<latite::ir::Dim>) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::narrow(a0, a1, a2, a3, a4)); }
fn _264(a0: &mut latite::ir::Builder, a1: latite::ir::Value, a2: usize) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::flip(a0, a1, a2)); }
fn _265(a0: &mut latite::ir::Builder, a1: &[latite::ir::Value], a2: usize) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::concat(a0, a1, a2)); }
fn _266(a0: &mut latite::ir::Builder, a1: latite::ir::Value, a2: usize, a3: &latite::ir::Dim) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::assume_extent(a0, a1, a2, a3)); }
fn _267(a0: &mut latite::ir::Builder, a1: &[latite::ir::Value], a2: usize) { std::mem::forget::<latite::ir::Result<std::vec::Vec<latite::ir::Value>>>(latite::ir::Builder::reconcile(a0, a1, a2)); }
fn _268() { std::mem::forget::<latite::ir::Builder>(latite::ir::Builder::new()); }
fn _269(a0: &latite::ir::Graph) { std::mem::forget::<latite::ir::Builder>(latite::ir::Builder::with_signature_of(a0)); }
fn _270(a0: latite::ir::Builder) { std::mem::forget::<latite::ir::Graph>(latite::ir::Builder::finish(a0)); }
fn _271(a0: &mut latite::ir::Builder, a1: impl std::convert::Into<std::sync::Arc<latite::ir::Origin>>) { std::mem::forget::<()>(latite::ir::Builder::set_origin(a0, a1)); }
fn _272(a0: &latite::ir::Builder) { std::mem::forget::<&std::sync::Arc<latite::ir::Origin>>(latite::ir::Builder::origin(a0)); }
fn _273(a0: &mut latite::ir::Builder, a1: latite::ir::Op, a2: &[latite::ir::Value]) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::add(a0, a1, a2)); }
fn _274(a0: &mut latite::ir::Builder, a1: impl std::convert::Into<std::string::String>, a2: latite::ir::Type) { std::mem::forget::<latite::ir::Value>(latite::ir::Builder::input(a0, a1, a2)); }
fn _275(a0: &mut latite::ir::Builder, a1: impl std::convert::Into<std::string::String>, a2: latite_runtime::Tensor) { std::mem::forget::<(usize, latite::ir::Value)>(latite::ir::Builder::state(a0, a1, a2)); }
fn _276(a0: &mut latite::ir::Builder, a1: usize, a2: latite::ir::Value) { std::mem::forget::<latite::ir::Result<()>>(latite::ir::Builder::update(a0, a1, a2)); }
fn _277(a0: &mut latite::ir::Builder, a1: impl std::convert::Into<std::string::String>, a2: latite::ir::Value) { std::mem::forget::<()>(latite::ir::Builder::output(a0, a1, a2)); }
fn _278(a0: &mut latite::ir::Builder, a1: i64, a2: std::option::Option<i64>, a3: i64) { std::mem::forget::<latite::ir::Symbol>(latite::ir::Builder::fresh_symbol(a0, a1, a2, a3)); }
fn _279(a0: &mut latite::ir::Builder, a1: latite::ir::Dim, a2: impl std::convert::Into<std::string::String>) { std::mem::forget::<latite::ir::Result<()>>(latite::ir::Builder::guard(a0, a1, a2)); }
fn _280(a0: &mut latite::ir::Builder, a1: latite_runtime::Tensor) { std::mem::forget::<latite::ir::Value>(latite::ir::Builder::constant(a0, a1)); }
fn _281(a0: &mut latite::ir::Builder, a1: latite_runtime::DType, a2: impl std::convert::Into<latite::ir::Scalar>) { std::mem::forget::<latite::ir::Value>(latite::ir::Builder::scalar(a0, a1, a2)); }
fn _282(a0: &mut latite::ir::Builder, a1: latite_runtime::DType, a2: &[latite::ir::Dim], a3: impl std::convert::Into<latite::ir::Scalar>) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::full(a0, a1, a2, a3)); }
fn _283(a0: &mut latite::ir::Builder, a1: latite_runtime::DType, a2: &latite::ir::Dim) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::size_scalar(a0, a1, a2)); }
fn _284(a0: &mut latite::ir::Builder, a1: latite::ir::Value, a2: latite_runtime::DType) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::cast(a0, a1, a2)); }
fn _285(a0: &mut latite::ir::Builder, a1: latite::ir::Unary, a2: latite::ir::Value) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::unary(a0, a1, a2)); }
fn _286(a0: &mut latite::ir::Builder, a1: latite::ir::Binary, a2: latite::ir::Value, a3: latite::ir::Value) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::binary(a0, a1, a2, a3)); }
fn _287(a0: &mut latite::ir::Builder, a1: latite::ir::Binary, a2: latite::ir::Value, a3: impl std::convert::Into<latite::ir::Scalar>) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::binary_scalar(a0, a1, a2, a3)); }
fn _288(a0: &mut latite::ir::Builder, a1: latite::ir::Value, a2: latite::ir::Value) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::plus(a0, a1, a2)); }
fn _289(a0: &mut latite::ir::Builder, a1: latite::ir::Value, a2: latite::ir::Value) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::minus(a0, a1, a2)); }
fn _290(a0: &mut latite::ir::Builder, a1: latite::ir::Value, a2: latite::ir::Value) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::times(a0, a1, a2)); }
fn _291(a0: &mut latite::ir::Builder, a1: latite::ir::Value, a2: latite::ir::Value) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::divide(a0, a1, a2)); }
fn _292(a0: &mut latite::ir::Builder, a1: latite::ir::Value, a2: latite::ir::Value, a3: latite::ir::Value) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::select(a0, a1, a2, a3)); }
fn _293(a0: &mut latite::ir::Builder, a1: latite::ir::Value, a2: latite::ir::Value) { std::mem::forget::<latite::ir::Result<latite::ir::Value>>(latite::ir::Builder::matmul(a0, a1, a2)); }
fn _294() { fn has(_: &(impl std::default::Default + std::fmt::Debug + std::marker::Send + std::marker::Unpin + std::ops::Deref + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Builder>()); }
fn _295() { latite::ir::Atom::Symbol(any::<latite::ir::Symbol>()); }
fn _296() { latite::ir::Atom::FloorDiv(any::<latite::ir::Dim>(), any::<latite::ir::Dim>()); }
fn _297() { latite::ir::Atom::Mod(any::<latite::ir::Dim>(), any::<latite::ir::Dim>()); }
fn _298() { latite::ir::Atom::Min(any::<std::vec::Vec<latite::ir::Dim>>()); }
fn _299() { latite::ir::Atom::Max(any::<std::vec::Vec<latite::ir::Dim>>()); }
fn _300() { match any::<latite::ir::Atom>() { latite::ir::Atom::Symbol { .. } | latite::ir::Atom::FloorDiv { .. } | latite::ir::Atom::Mod { .. } | latite::ir::Atom::Min { .. } | latite::ir::Atom::Max { .. } => {} } }
fn _301() { fn has<It: for<'r> std::convert::From<latite::ir::Atom>>() {} has::<latite::ir::Dim>(); }
fn _302() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::Ord + std::cmp::PartialEq + std::cmp::PartialOrd + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Atom>()); }
fn _303(a0: &latite::ir::Dim) { std::mem::forget::<i64>(latite::ir::Dim::common_factor(a0)); }
fn _304(a0: &latite::ir::Dim, a1: &latite::ir::Dim) { std::mem::forget::<latite::ir::Dim>(latite::ir::Dim::floor_div(a0, a1)); }
fn _305(a0: &latite::ir::Dim, a1: &latite::ir::Dim) { std::mem::forget::<latite::ir::Dim>(latite::ir::Dim::ceil_div(a0, a1)); }
fn _306(a0: &latite::ir::Dim, a1: &latite::ir::Dim) { std::mem::forget::<latite::ir::Dim>(latite::ir::Dim::modulo(a0, a1)); }
fn _307(a0: &latite::ir::Dim) { std::mem::forget::<latite::ir::Dim>(latite::ir::Dim::recombined(a0)); }
fn _308(a0: &latite::ir::Dim) { std::mem::forget::<(i64, i64)>(latite::ir::Dim::range(a0)); }
fn _309(a0: &latite::ir::Dim) { std::mem::forget::<bool>(latite::ir::Dim::may_be_zero(a0)); }
fn _310(a0: &latite::ir::Dim) { std::mem::forget::<bool>(latite::ir::Dim::is_non_negative(a0)); }
fn _311(a0: &latite::ir::Dim, a1: &latite::ir::Dim) { std::mem::forget::<bool>(latite::ir::Dim::is_at_most(a0, a1)); }
fn _312(a0: &latite::ir::Dim, a1: &latite::ir::Dim) { std::mem::forget::<bool>(latite::ir::Dim::is_index_into(a0, a1)); }
fn _313(a0: &latite::ir::Dim, a1: &latite::ir::Dim) { std::mem::forget::<latite::ir::Dim>(latite::ir::Dim::minimum(a0, a1)); }
fn _314(a0: &latite::ir::Dim, a1: &latite::ir::Dim) { std::mem::forget::<latite::ir::Dim>(latite::ir::Dim::maximum(a0, a1)); }
fn _315(a0: &latite::ir::Dim) { std::mem::forget::<latite::ir::Dim>(latite::ir::Dim::abs(a0)); }
fn _316(a0: &latite::ir::Dim) { std::mem::forget::<latite::ir::Dim>(latite::ir::Dim::step(a0)); }
fn _317(a0: &latite::ir::Dim) { std::mem::forget::<&[latite::ir::Term]>(latite::ir::Dim::terms(a0)); }
fn _318(a0: &latite::ir::Dim) { std::mem::forget::<i64>(latite::ir::Dim::offset(a0)); }
fn _319(a0: &latite::ir::Dim) { std::mem::forget::<std::option::Option<i64>>(latite::ir::Dim::as_const(a0)); }
fn _320(a0: &latite::ir::Dim) { std::mem::forget::<std::option::Option<usize>>(latite::ir::Dim::as_usize(a0)); }
fn _321(a0: &latite::ir::Dim, a1: i64) { std::mem::forget::<bool>(latite::ir::Dim::is(a0, a1)); }
fn _322(a0: &latite::ir::Dim) { std::mem::forget::<std::option::Option<&latite::ir::Symbol>>(latite::ir::Dim::as_symbol(a0)); }
fn _323(a0: &latite::ir::Dim) { std::mem::forget::<std::option::Option<(&latite::ir::Symbol, i64, i64)>>(latite::ir::Dim::as_linear(a0)); }
fn _324(a0: &latite::ir::Dim) { std::mem::forget::<std::collections::BTreeSet<latite::ir::Symbol>>(latite::ir::Dim::symbols(a0)); }
fn _325(a0: &latite::ir::Dim, a1: &mut std::collections::BTreeSet<latite::ir::Symbol>) { std::mem::forget::<()>(latite::ir::Dim::collect_symbols(a0, a1)); }
fn _326(a0: &latite::ir::Dim, a1: &(dyn std::ops::Fn(&latite::ir::Symbol) -> std::option::Option<i64>)) { std::mem::forget::<std::option::Option<i64>>(latite::ir::Dim::eval(a0, a1)); }
fn _327(a0: &latite::ir::Dim) { std::mem::forget::<i64>(latite::ir::Dim::hint(a0)); }
fn _328(a0: &latite::ir::Dim, a1: &(dyn std::ops::Fn(&latite::ir::Symbol) -> std::option::Option<latite::ir::Dim>)) { std::mem::forget::<latite::ir::Dim>(latite::ir::Dim::substitute(a0, a1)); }
fn _329() { fn has<It: for<'r> std::convert::From<i64>>() {} has::<latite::ir::Dim>(); }
fn _330() { fn has<It: for<'r> std::convert::From<i32>>() {} has::<latite::ir::Dim>(); }
fn _331() { fn has<It: for<'r> std::convert::From<usize>>() {} has::<latite::ir::Dim>(); }
fn _332() { fn has<It: for<'r> std::convert::From<&'r latite::ir::Dim>>() {} has::<latite::ir::Dim>(); }
fn _333() { fn has<It: for<'r> std::convert::From<latite::ir::Term>>() {} has::<latite::ir::Dim>(); }
fn _334() { fn has<It: for<'r> std::convert::From<latite::ir::Atom>>() {} has::<latite::ir::Dim>(); }
fn _335() { fn has<It: for<'r> std::convert::From<&'r latite::ir::Symbol>>() {} has::<latite::ir::Dim>(); }
fn _336() { fn has<It: for<'r> std::convert::From<latite::ir::Symbol>>() {} has::<latite::ir::Dim>(); }
fn _337() { fn has<It: for<'r> std::ops::Add<&'r latite::ir::Dim>>() {} has::<latite::ir::Dim>(); }
fn _338() { fn has<It: for<'r> std::ops::Add<i64>>() {} has::<latite::ir::Dim>(); }
fn _339() { fn has<It: for<'r> std::ops::Add<&'r latite::ir::Dim>>() {} has::<&latite::ir::Dim>(); }
fn _340() { fn has<It: for<'r> std::ops::Add<latite::ir::Dim>>() {} has::<&latite::ir::Dim>(); }
fn _341() { fn has<It: for<'r> std::ops::Add<i64>>() {} has::<&latite::ir::Dim>(); }
fn _342() { fn has<It: for<'r> std::ops::Sub<&'r latite::ir::Dim>>() {} has::<latite::ir::Dim>(); }
fn _343() { fn has<It: for<'r> std::ops::Sub<i64>>() {} has::<latite::ir::Dim>(); }
fn _344() { fn has<It: for<'r> std::ops::Sub<&'r latite::ir::Dim>>() {} has::<&latite::ir::Dim>(); }
fn _345() { fn has<It: for<'r> std::ops::Sub<latite::ir::Dim>>() {} has::<&latite::ir::Dim>(); }
fn _346() { fn has<It: for<'r> std::ops::Sub<i64>>() {} has::<&latite::ir::Dim>(); }
fn _347() { fn has<It: for<'r> std::ops::Mul<&'r latite::ir::Dim>>() {} has::<latite::ir::Dim>(); }
fn _348() { fn has<It: for<'r> std::ops::Mul<i64>>() {} has::<latite::ir::Dim>(); }
fn _349() { fn has<It: for<'r> std::ops::Mul<&'r latite::ir::Dim>>() {} has::<&latite::ir::Dim>(); }
fn _350() { fn has<It: for<'r> std::ops::Mul<latite::ir::Dim>>() {} has::<&latite::ir::Dim>(); }
fn _351() { fn has<It: for<'r> std::ops::Mul<i64>>() {} has::<&latite::ir::Dim>(); }
fn _352() { fn has<It: for<'r> std::ops::Neg>() {} has::<&latite::ir::Dim>(); }
fn _353<D: std::borrow::Borrow<latite::ir::Dim>>() { fn has<D: std::borrow::Borrow<latite::ir::Dim>, It: for<'r> std::iter::Sum<D>>() {} has::<D, latite::ir::Dim>(); }
fn _354<D: std::borrow::Borrow<latite::ir::Dim>>() { fn has<D: std::borrow::Borrow<latite::ir::Dim>, It: for<'r> std::iter::Product<D>>() {} has::<D, latite::ir::Dim>(); }
fn _355() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::Ord + std::cmp::PartialEq + std::cmp::PartialOrd + std::default::Default + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::ops::Add + std::ops::Mul + std::ops::Neg + std::ops::Sub + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Dim>()); }
fn _356() { const _: i64 = latite::ir::Symbol::UNBOUNDED; }
fn _357(a0: impl std::convert::Into<std::string::String>, a1: i64, a2: std::option::Option<i64>, a3: i64) { std::mem::forget::<latite::ir::Symbol>(latite::ir::Symbol::new(a0, a1, a2, a3)); }
fn _358(a0: impl std::convert::Into<std::string::String>, a1: &latite::ir::Dim) { std::mem::forget::<latite::ir::Symbol>(latite::ir::Symbol::index(a0, a1)); }
fn _359(a0: &latite::ir::Symbol) { std::mem::forget::<&str>(latite::ir::Symbol::name(a0)); }
fn _360(a0: &latite::ir::Symbol) { std::mem::forget::<i64>(latite::ir::Symbol::min_value(a0)); }
fn _361(a0: &latite::ir::Symbol) { std::mem::forget::<std::option::Option<i64>>(latite::ir::Symbol::max_value(a0)); }
fn _362(a0: &latite::ir::Symbol) { std::mem::forget::<i64>(latite::ir::Symbol::hint(a0)); }
fn _363() { fn has<It: for<'r> std::convert::From<&'r latite::ir::Symbol>>() {} has::<latite::ir::Dim>(); }
fn _364() { fn has<It: for<'r> std::convert::From<latite::ir::Symbol>>() {} has::<latite::ir::Dim>(); }
fn _365() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::Ord + std::cmp::PartialEq + std::cmp::PartialOrd + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Symbol>()); }
fn _366() { own::<std::vec::Vec<latite::ir::Atom>>(&any::<latite::ir::Term>().atoms); }
fn _367() { own::<i64>(&any::<latite::ir::Term>().coefficient); }
fn _368() { latite::ir::Term {atoms: any(), coefficient: any()}; }
fn _369() { fn has<It: for<'r> std::convert::From<latite::ir::Term>>() {} has::<latite::ir::Dim>(); }
fn _370() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::Ord + std::cmp::PartialEq + std::cmp::PartialOrd + std::fmt::Debug + std::hash::Hash + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Term>()); }
fn _371() { use latite::ir::DType as _; use latite::runtime::DType as _; }
const _: fn(latite_runtime::DType) -> latite::ir::DType = |it| it;
const _: fn(latite_runtime::DType) -> latite::runtime::DType = |it| it;
fn _374() { latite_runtime::DType::Bool; }
fn _375() { latite_runtime::DType::I8; }
fn _376() { latite_runtime::DType::U8; }
fn _377() { latite_runtime::DType::I16; }
fn _378() { latite_runtime::DType::U16; }
fn _379() { latite_runtime::DType::I32; }
fn _380() { latite_runtime::DType::U32; }
fn _381() { latite_runtime::DType::I64; }
fn _382() { latite_runtime::DType::U64; }
fn _383() { latite_runtime::DType::F16; }
fn _384() { latite_runtime::DType::BF16; }
fn _385() { latite_runtime::DType::F32; }
fn _386() { latite_runtime::DType::F64; }
fn _387() { match any::<latite_runtime::DType>() { latite_runtime::DType::Bool { .. } | latite_runtime::DType::I8 { .. } | latite_runtime::DType::U8 { .. } | latite_runtime::DType::I16 { .. } | latite_runtime::DType::U16 { .. } | latite_runtime::DType::I32 { .. } | latite_runtime::DType::U32 { .. } | latite_runtime::DType::I64 { .. } | latite_runtime::DType::U64 { .. } | latite_runtime::DType::F16 { .. } | latite_runtime::DType::BF16 { .. } | latite_runtime::DType::F32 { .. } | latite_runtime::DType::F64 { .. } => {} } }
fn _388() { const _: () = assert!(latite_runtime::DType::Bool as usize == 0 && latite_runtime::DType::I8 as usize == 1 && latite_runtime::DType::U8 as usize == 2 && latite_runtime::DType::I16 as usize == 3 && latite_runtime::DType::U16 as usize == 4 && latite_runtime::DType::I32 as usize == 5 && latite_runtime::DType::U32 as usize == 6 && latite_runtime::DType::I64 as usize == 7 && latite_runtime::DType::U64 as usize == 8 && latite_runtime::DType::F16 as usize == 9 && latite_runtime::DType::BF16 as usize == 10 && latite_runtime::DType::F32 as usize == 11 && latite_runtime::DType::F64 as usize == 12); }
fn _389() { const _: &[latite_runtime::DType] = latite_runtime::DType::ALL; }
const fn _390(a0: latite_runtime::DType) { std::mem::forget::<&'static str>(latite_runtime::DType::name(a0)); }
fn _391(a0: &str) { std::mem::forget::<std::option::Option<latite_runtime::DType>>(latite_runtime::DType::from_name(a0)); }
const fn _392(a0: latite_runtime::DType) { std::mem::forget::<usize>(latite_runtime::DType::size(a0)); }
const fn _393(a0: latite_runtime::DType) { std::mem::forget::<u32>(latite_runtime::DType::bits(a0)); }
const fn _394(a0: latite_runtime::DType) { std::mem::forget::<bool>(latite_runtime::DType::is_float(a0)); }
const fn _395(a0: latite_runtime::DType) { std::mem::forget::<bool>(latite_runtime::DType::is_int(a0)); }
const fn _396(a0: latite_runtime::DType) { std::mem::forget::<bool>(latite_runtime::DType::is_signed_int(a0)); }
const fn _397(a0: latite_runtime::DType) { std::mem::forget::<std::option::Option<(i128, i128)>>(latite_runtime::DType::int_range(a0)); }
fn _398() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::Ord + std::cmp::PartialEq + std::cmp::PartialOrd + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::DType>()); }
fn _399() { latite::ir::Error::Operands{op: any::<std::string::String>(), problem: any::<std::string::String>()}; }
fn _400() { latite::ir::Error::Tensor(any::<std::string::String>()); }
fn _401() { latite::ir::Error::Parse{line: any::<usize>(), column: any::<usize>(), problem: any::<std::string::String>()}; }
fn _402() { latite::ir::Error::Invalid(any::<std::string::String>()); }
fn _403(a0: &str, a1: impl std::convert::Into<std::string::String>) { std::mem::forget::<latite::ir::Error>(latite::ir::Error::operands(a0, a1)); }
fn _404() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::error::Error + std::fmt::Debug + std::fmt::Display + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Error>()); }
fn _405<T, E>() { let _: std::result::Result<T, E> = any::<latite::ir::Result<T, E>>(); }
fn _406() { own::<std::vec::Vec<latite::ir::Node>>(&any::<latite::ir::Graph>().nodes); }
fn _407() { own::<std::vec::Vec<latite::ir::Input>>(&any::<latite::ir::Graph>().inputs); }
fn _408() { own::<std::vec::Vec<latite::ir::InputValue>>(&any::<latite::ir::Graph>().input_values); }
fn _409() { own::<std::vec::Vec<latite::ir::State>>(&any::<latite::ir::Graph>().states); }
fn _410() { own::<std::vec::Vec<latite::ir::Output>>(&any::<latite::ir::Graph>().outputs); }
fn _411() { own::<std::vec::Vec<latite::ir::Update>>(&any::<latite::ir::Graph>().updates); }
fn _412() { own::<std::vec::Vec<latite::ir::Guard>>(&any::<latite::ir::Graph>().guards); }
fn _413() { latite::ir::Graph {nodes: any(), inputs: any(), input_values: any(), states: any(), outputs: any(), updates: any(), guards: any()}; }
fn _414(a0: &latite::ir::Graph) { fn has<'a>(_: impl std::iter::DoubleEndedIterator<Item = latite::ir::Value> + std::iter::ExactSizeIterator) {} has(latite::ir::Graph::values(a0)); }
fn _415(a0: &latite::ir::Graph, a1: latite::ir::Value) { std::mem::forget::<&latite::ir::Node>(latite::ir::Graph::node(a0, a1)); }
fn _416(a0: &latite::ir::Graph, a1: latite::ir::Value) { std::mem::forget::<&latite::ir::Op>(latite::ir::Graph::op(a0, a1)); }
fn _417(a0: &latite::ir::Graph, a1: latite::ir::Value) { std::mem::forget::<&latite::ir::Type>(latite::ir::Graph::ty(a0, a1)); }
fn _418(a0: &latite::ir::Graph, a1: latite::ir::Value) { std::mem::forget::<latite_runtime::DType>(latite::ir::Graph::dtype(a0, a1)); }
fn _419(a0: &latite::ir::Graph, a1: latite::ir::Value) { std::mem::forget::<&[latite::ir::Dim]>(latite::ir::Graph::shape(a0, a1)); }
fn _420(a0: &latite::ir::Graph, a1: latite::ir::Value) { std::mem::forget::<usize>(latite::ir::Graph::rank(a0, a1)); }
fn _421(a0: &latite::ir::Graph, a1: latite::ir::Value) { std::mem::forget::<std::option::Option<&latite_runtime::Tensor>>(latite::ir::Graph::constant_of(a0, a1)); }
fn _422(a0: &latite::ir::Graph) { fn has<'a>(_: impl std::iter::Iterator<Item = latite::ir::Value>) {} has(latite::ir::Graph::results(a0)); }
fn _423(a0: &latite::ir::Graph) { std::mem::forget::<std::vec::Vec<std::vec::Vec<latite::ir::Value>>>(latite::ir::Graph::users(a0)); }
fn _424(a0: &str) { std::mem::forget::<latite::ir::Result<latite::ir::Graph>>(latite::ir::Graph::parse(a0)); }
fn _425(a0: &latite::ir::Graph) { fn has<'a>(_: impl std::fmt::Display) {} has(latite::ir::Graph::abbreviated(a0)); }
fn _426(a0: &latite::ir::Graph) { std::mem::forget::<latite::ir::Result<()>>(latite::ir::Graph::verify(a0)); }
fn _427(a0: &latite::ir::Graph) { std::mem::forget::<std::collections::BTreeSet<latite::ir::Symbol>>(latite::ir::Graph::symbols(a0)); }
fn _428() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::default::Default + std::fmt::Debug + std::fmt::Display + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Graph>()); }
fn _429() { own::<latite::ir::Dim>(&any::<latite::ir::Guard>().must_be_zero); }
fn _430() { own::<std::string::String>(&any::<latite::ir::Guard>().message); }
fn _431() { latite::ir::Guard {must_be_zero: any(), message: any()}; }
fn _432() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Guard>()); }
fn _433() { own::<std::string::String>(&any::<latite::ir::Input>().name); }
fn _434() { own::<latite::ir::Type>(&any::<latite::ir::Input>().ty); }
fn _435() { latite::ir::Input {name: any(), ty: any()}; }
fn _436() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Input>()); }
fn _437() { own::<latite::ir::Symbol>(&any::<latite::ir::InputValue>().symbol); }
fn _438() { own::<usize>(&any::<latite::ir::InputValue>().input); }
fn _439() { own::<usize>(&any::<latite::ir::InputValue>().element); }
fn _440() { latite::ir::InputValue {symbol: any(), input: any(), element: any()}; }
fn _441() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::InputValue>()); }
fn _442() { own::<latite::ir::Op>(&any::<latite::ir::Node>().op); }
fn _443() { own::<std::vec::Vec<latite::ir::Value>>(&any::<latite::ir::Node>().inputs); }
fn _444() { own::<latite::ir::Type>(&any::<latite::ir::Node>().ty); }
fn _445() { own::<std::sync::Arc<latite::ir::Origin>>(&any::<latite::ir::Node>().origin); }
fn _446() { latite::ir::Node {op: any(), inputs: any(), ty: any(), origin: any()}; }
fn _447(a0: &latite::ir::Node) { std::mem::forget::<std::collections::BTreeSet<latite::ir::Symbol>>(latite::ir::Node::symbols(a0)); }
fn _448() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Node>()); }
fn _449() { own::<std::string::String>(&any::<latite::ir::Origin>().name); }
fn _450() { own::<std::string::String>(&any::<latite::ir::Origin>().op); }
fn _451() { own::<std::string::String>(&any::<latite::ir::Origin>().module); }
fn _452() { own::<std::string::String>(&any::<latite::ir::Origin>().line); }
fn _453() { latite::ir::Origin {name: any(), op: any(), module: any(), line: any()}; }
fn _454() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::default::Default + std::fmt::Debug + std::hash::Hash + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Origin>()); }
fn _455() { own::<std::string::String>(&any::<latite::ir::Output>().name); }
fn _456() { own::<latite::ir::Value>(&any::<latite::ir::Output>().value); }
fn _457() { latite::ir::Output {name: any(), value: any()}; }
fn _458() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Output>()); }
fn _459() { own::<std::string::String>(&any::<latite::ir::State>().name); }
fn _460() { own::<latite_runtime::Tensor>(&any::<latite::ir::State>().initial); }
fn _461() { latite::ir::State {name: any(), initial: any()}; }
fn _462() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::State>()); }
fn _463() { own::<latite_runtime::DType>(&any::<latite::ir::Type>().dtype); }
fn _464() { own::<std::vec::Vec<latite::ir::Dim>>(&any::<latite::ir::Type>().shape); }
fn _465() { latite::ir::Type {dtype: any(), shape: any()}; }
fn _466(a0: latite_runtime::DType, a1: impl std::iter::IntoIterator<Item = impl std::convert::Into<latite::ir::Dim>>) { std::mem::forget::<latite::ir::Type>(latite::ir::Type::new(a0, a1)); }
fn _467(a0: &latite::ir::Type) { std::mem::forget::<usize>(latite::ir::Type::rank(a0)); }
fn _468(a0: &latite::ir::Type) { std::mem::forget::<latite::ir::Dim>(latite::ir::Type::elements(a0)); }
fn _469(a0: &latite::ir::Type) { std::mem::forget::<latite::ir::Dim>(latite::ir::Type::bytes(a0)); }
fn _470(a0: &latite::ir::Type) { std::mem::forget::<std::option::Option<std::vec::Vec<usize>>>(latite::ir::Type::fixed_shape(a0)); }
fn _471() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Type>()); }
fn _472() { own::<usize>(&any::<latite::ir::Update>().state); }
fn _473() { own::<latite::ir::Value>(&any::<latite::ir::Update>().value); }
fn _474() { latite::ir::Update {state: any(), value: any()}; }
fn _475() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Update>()); }
fn _476(a0: usize) { std::mem::forget::<latite::ir::Value>(latite::ir::Value::new(a0)); }
fn _477(a0: latite::ir::Value) { std::mem::forget::<usize>(latite::ir::Value::index(a0)); }
fn _478() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::Ord + std::cmp::PartialEq + std::cmp::PartialOrd + std::fmt::Debug + std::hash::Hash + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Value>()); }
fn _479() { latite::ir::Binary::Add; }
fn _480() { latite::ir::Binary::Sub; }
fn _481() { latite::ir::Binary::Mul; }
fn _482() { latite::ir::Binary::Div; }
fn _483() { latite::ir::Binary::FloorDiv; }
fn _484() { latite::ir::Binary::Rem; }
fn _485() { latite::ir::Binary::Mod; }
fn _486() { latite::ir::Binary::Pow; }
fn _487() { latite::ir::Binary::Atan2; }
fn _488() { latite::ir::Binary::Min; }
fn _489() { latite::ir::Binary::Max; }
fn _490() { latite::ir::Binary::BitAnd; }
fn _491() { latite::ir::Binary::BitOr; }
fn _492() { latite::ir::Binary::BitXor; }
fn _493() { latite::ir::Binary::ShiftLeft; }
fn _494() { latite::ir::Binary::ShiftRight; }
fn _495() { latite::ir::Binary::LogicalAnd; }
fn _496() { latite::ir::Binary::LogicalOr; }
fn _497() { latite::ir::Binary::LogicalXor; }
fn _498() { latite::ir::Binary::Eq; }
fn _499() { latite::ir::Binary::Ne; }
fn _500() { latite::ir::Binary::Lt; }
fn _501() { latite::ir::Binary::Le; }
fn _502() { latite::ir::Binary::Gt; }
fn _503() { latite::ir::Binary::Ge; }
fn _504() { match any::<latite::ir::Binary>() { latite::ir::Binary::Add { .. } | latite::ir::Binary::Sub { .. } | latite::ir::Binary::Mul { .. } | latite::ir::Binary::Div { .. } | latite::ir::Binary::FloorDiv { .. } | latite::ir::Binary::Rem { .. } | latite::ir::Binary::Mod { .. } | latite::ir::Binary::Pow { .. } | latite::ir::Binary::Atan2 { .. } | latite::ir::Binary::Min { .. } | latite::ir::Binary::Max { .. } | latite::ir::Binary::BitAnd { .. } | latite::ir::Binary::BitOr { .. } | latite::ir::Binary::BitXor { .. } | latite::ir::Binary::ShiftLeft { .. } | latite::ir::Binary::ShiftRight { .. } | latite::ir::Binary::LogicalAnd { .. } | latite::ir::Binary::LogicalOr { .. } | latite::ir::Binary::LogicalXor { .. } | latite::ir::Binary::Eq { .. } | latite::ir::Binary::Ne { .. } | latite::ir::Binary::Lt { .. } | latite::ir::Binary::Le { .. } | latite::ir::Binary::Gt { .. } | latite::ir::Binary::Ge { .. } => {} } }
fn _505() { const _: () = assert!(latite::ir::Binary::Add as usize == 0 && latite::ir::Binary::Sub as usize == 1 && latite::ir::Binary::Mul as usize == 2 && latite::ir::Binary::Div as usize == 3 && latite::ir::Binary::FloorDiv as usize == 4 && latite::ir::Binary::Rem as usize == 5 && latite::ir::Binary::Mod as usize == 6 && latite::ir::Binary::Pow as usize == 7 && latite::ir::Binary::Atan2 as usize == 8 && latite::ir::Binary::Min as usize == 9 && latite::ir::Binary::Max as usize == 10 && latite::ir::Binary::BitAnd as usize == 11 && latite::ir::Binary::BitOr as usize == 12 && latite::ir::Binary::BitXor as usize == 13 && latite::ir::Binary::ShiftLeft as usize == 14 && latite::ir::Binary::ShiftRight as usize == 15 && latite::ir::Binary::LogicalAnd as usize == 16 && latite::ir::Binary::LogicalOr as usize == 17 && latite::ir::Binary::LogicalXor as usize == 18 && latite::ir::Binary::Eq as usize == 19 && latite::ir::Binary::Ne as usize == 20 && latite::ir::Binary::Lt as usize == 21 && latite::ir::Binary::Le as usize == 22 && latite::ir::Binary::Gt as usize == 23 && latite::ir::Binary::Ge as usize == 24); }
fn _506() { const _: &[latite::ir::Binary] = latite::ir::Binary::ALL; }
const fn _507(a0: latite::ir::Binary) { std::mem::forget::<&'static str>(latite::ir::Binary::name(a0)); }
fn _508(a0: &str) { std::mem::forget::<std::option::Option<latite::ir::Binary>>(latite::ir::Binary::from_name(a0)); }
const fn _509(a0: latite::ir::Binary) { std::mem::forget::<bool>(latite::ir::Binary::is_comparison(a0)); }
const fn _510(a0: latite::ir::Binary) { std::mem::forget::<bool>(latite::ir::Binary::is_logical(a0)); }
fn _511() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::Ord + std::cmp::PartialEq + std::cmp::PartialOrd + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Binary>()); }
fn _512() { latite::ir::Bounds::Strict; }
fn _513() { latite::ir::Bounds::Signed; }
fn _514() { latite::ir::Bounds::Ignore; }
fn _515() { match any::<latite::ir::Bounds>() { latite::ir::Bounds::Strict { .. } | latite::ir::Bounds::Signed { .. } | latite::ir::Bounds::Ignore { .. } => {} } }
fn _516() { const _: () = assert!(latite::ir::Bounds::Strict as usize == 0 && latite::ir::Bounds::Signed as usize == 1 && latite::ir::Bounds::Ignore as usize == 2); }
fn _517() { const _: &[latite::ir::Bounds] = latite::ir::Bounds::ALL; }
const fn _518(a0: latite::ir::Bounds) { std::mem::forget::<&'static str>(latite::ir::Bounds::name(a0)); }
fn _519(a0: &str) { std::mem::forget::<std::option::Option<latite::ir::Bounds>>(latite::ir::Bounds::from_name(a0)); }
fn _520() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::Ord + std::cmp::PartialEq + std::cmp::PartialOrd + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Bounds>()); }
fn _521() { latite::ir::Cell::Lstm; }
fn _522() { latite::ir::Cell::Gru; }
fn _523() { latite::ir::Cell::Tanh; }
fn _524() { latite::ir::Cell::Relu; }
fn _525() { match any::<latite::ir::Cell>() { latite::ir::Cell::Lstm { .. } | latite::ir::Cell::Gru { .. } | latite::ir::Cell::Tanh { .. } | latite::ir::Cell::Relu { .. } => {} } }
fn _526() { const _: () = assert!(latite::ir::Cell::Lstm as usize == 0 && latite::ir::Cell::Gru as usize == 1 && latite::ir::Cell::Tanh as usize == 2 && latite::ir::Cell::Relu as usize == 3); }
fn _527() { const _: &[latite::ir::Cell] = latite::ir::Cell::ALL; }
const fn _528(a0: latite::ir::Cell) { std::mem::forget::<&'static str>(latite::ir::Cell::name(a0)); }
fn _529(a0: &str) { std::mem::forget::<std::option::Option<latite::ir::Cell>>(latite::ir::Cell::from_name(a0)); }
const fn _530(a0: latite::ir::Cell) { std::mem::forget::<usize>(latite::ir::Cell::gates(a0)); }
const fn _531(a0: latite::ir::Cell) { std::mem::forget::<usize>(latite::ir::Cell::carried(a0)); }
fn _532() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::Ord + std::cmp::PartialEq + std::cmp::PartialOrd + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Cell>()); }
fn _533() { latite::ir::Combine::Sum; }
fn _534() { latite::ir::Combine::Prod; }
fn _535() { latite::ir::Combine::Min; }
fn _536() { latite::ir::Combine::Max; }
fn _537() { match any::<latite::ir::Combine>() { latite::ir::Combine::Sum { .. } | latite::ir::Combine::Prod { .. } | latite::ir::Combine::Min { .. } | latite::ir::Combine::Max { .. } => {} } }
fn _538() { const _: () = assert!(latite::ir::Combine::Sum as usize == 0 && latite::ir::Combine::Prod as usize == 1 && latite::ir::Combine::Min as usize == 2 && latite::ir::Combine::Max as usize == 3); }
fn _539() { const _: &[latite::ir::Combine] = latite::ir::Combine::ALL; }
const fn _540(a0: latite::ir::Combine) { std::mem::forget::<&'static str>(latite::ir::Combine::name(a0)); }
fn _541(a0: &str) { std::mem::forget::<std::option::Option<latite::ir::Combine>>(latite::ir::Combine::from_name(a0)); }
fn _542() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::Ord + std::cmp::PartialEq + std::cmp::PartialOrd + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Combine>()); }
fn _543() { own::<usize>(&any::<latite::ir::ConvAxis>().stride); }
fn _544() { own::<usize>(&any::<latite::ir::ConvAxis>().dilation); }
fn _545() { own::<usize>(&any::<latite::ir::ConvAxis>().spread); }
fn _546() { own::<latite::ir::Dim>(&any::<latite::ir::ConvAxis>().before); }
fn _547() { own::<latite::ir::Dim>(&any::<latite::ir::ConvAxis>().after); }
fn _548() { latite::ir::ConvAxis {stride: any(), dilation: any(), spread: any(), before: any(), after: any()}; }
fn _549() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::hash::Hash + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::ConvAxis>()); }
fn _550() { own::<f64>(&any::<latite::ir::Float>().0); }
fn _551() { latite::ir::Float {0: any()}; }
fn _552() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Float>()); }
fn _553() { own::<std::string::String>(&any::<latite::ir::Foreign>().name); }
fn _554() { own::<usize>(&any::<latite::ir::Foreign>().result); }
fn _555() { own::<std::vec::Vec<(std::string::String, std::vec::Vec<latite::ir::Float>)>>(&any::<latite::ir::Foreign>().attributes); }
fn _556() { own::<latite::ir::Type>(&any::<latite::ir::Foreign>().ty); }
fn _557() { latite::ir::Foreign {name: any(), result: any(), attributes: any(), ty: any()}; }
fn _558() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::hash::Hash + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Foreign>()); }
fn _559() { latite::ir::NormKind::Layer; }
fn _560() { latite::ir::NormKind::Rms; }
fn _561() { match any::<latite::ir::NormKind>() { latite::ir::NormKind::Layer { .. } | latite::ir::NormKind::Rms { .. } => {} } }
fn _562() { const _: () = assert!(latite::ir::NormKind::Layer as usize == 0 && latite::ir::NormKind::Rms as usize == 1); }
fn _563() { const _: &[latite::ir::NormKind] = latite::ir::NormKind::ALL; }
const fn _564(a0: latite::ir::NormKind) { std::mem::forget::<&'static str>(latite::ir::NormKind::name(a0)); }
fn _565(a0: &str) { std::mem::forget::<std::option::Option<latite::ir::NormKind>>(latite::ir::NormKind::from_name(a0)); }
fn _566() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::Ord + std::cmp::PartialEq + std::cmp::PartialOrd + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::NormKind>()); }
fn _567() { latite::ir::Op::Input(any::<usize>()); }
fn _568() { latite::ir::Op::State(any::<usize>()); }
fn _569() { latite::ir::Op::Const(any::<latite_runtime::Tensor>()); }
fn _570() { latite::ir::Op::Iota(any::<latite::ir::Dim>()); }
fn _571() { latite::ir::Op::Sizes(any::<std::vec::Vec<latite::ir::Dim>>()); }
fn _572() { latite::ir::Op::Unary(any::<latite::ir::Unary>()); }
fn _573() { latite::ir::Op::Binary(any::<latite::ir::Binary>()); }
fn _574() { latite::ir::Op::Select; }
fn _575() { latite::ir::Op::Cast(any::<latite_runtime::DType>()); }
fn _576() { latite::ir::Op::Bitcast(any::<latite_runtime::DType>()); }
fn _577() { latite::ir::Op::Reshape(any::<std::vec::Vec<latite::ir::Dim>>()); }
fn _578() { latite::ir::Op::Permute(any::<std::vec::Vec<usize>>()); }
fn _579() { latite::ir::Op::Expand(any::<std::vec::Vec<latite::ir::Dim>>()); }
fn _580() { latite::ir::Op::Slice{axis: any::<usize>(), start: any::<latite::ir::Dim>(), step: any::<latite::ir::Dim>(), len: any::<latite::ir::Dim>()}; }
fn _581() { latite::ir::Op::Windows{axis: any::<usize>(), size: any::<latite::ir::Dim>(), step: any::<usize>(), dilation: any::<usize>()}; }
fn _582() { latite::ir::Op::Concat{axis: any::<usize>()}; }
fn _583() { latite::ir::Op::Pad{axis: any::<usize>(), before: any::<latite::ir::Dim>(), after: any::<latite::ir::Dim>(), mode: any::<latite::ir::PadMode>()}; }
fn _584() { latite::ir::Op::Gather{axis: any::<usize>(), bounds: any::<latite::ir::Bounds>()}; }
fn _585() { latite::ir::Op::Scatter{axis: any::<usize>(), bounds: any::<latite::ir::Bounds>(), combine: any::<std::option::Option<latite::ir::Combine>>()}; }
fn _586() { latite::ir::Op::Reduce{combine: any::<latite::ir::Combine>(), axes: any::<std::vec::Vec<usize>>()}; }
fn _587() { latite::ir::Op::ArgReduce{greatest: any::<bool>(), axis: any::<usize>()}; }
fn _588() { latite::ir::Op::Scan{combine: any::<latite::ir::Combine>(), axis: any::<usize>()}; }
fn _589() { latite::ir::Op::ArgSort{descending: any::<bool>(), axis: any::<usize>()}; }
fn _590() { latite::ir::Op::Softmax{log: any::<bool>(), axis: any::<usize>()}; }
fn _591() { latite::ir::Op::Norm{kind: any::<latite::ir::NormKind>(), axes: any::<std::vec::Vec<usize>>(), epsilon: any::<latite::ir::Float>()}; }
fn _592() { latite::ir::Op::MatMul; }
fn _593() { latite::ir::Op::Conv{axes: any::<std::vec::Vec<latite::ir::ConvAxis>>(), groups: any::<usize>()}; }
fn _594() { latite::ir::Op::Attention{scale: any::<latite::ir::Float>(), empty_is_nan: any::<bool>()}; }
fn _595() { latite::ir::Op::Rotary{interleaved: any::<bool>()}; }
fn _596() { latite::ir::Op::Dequantize{block: any::<std::vec::Vec<usize>>()}; }
fn _597() { latite::ir::Op::Recurrent(any::<latite::ir::Cell>()); }
fn _598() { latite::ir::Op::Item(any::<latite::ir::Symbol>()); }
fn _599() { latite::ir::Op::NonZero(any::<latite::ir::Symbol>()); }
fn _600() { latite::ir::Op::Suppress(any::<latite::ir::Symbol>()); }
fn _601() { latite::ir::Op::Foreign(any::<std::sync::Arc<latite::ir::Foreign>>()); }
fn _602() { match any::<latite::ir::Op>() { latite::ir::Op::Input { .. } | latite::ir::Op::State { .. } | latite::ir::Op::Const { .. } | latite::ir::Op::Iota { .. } | latite::ir::Op::Sizes { .. } | latite::ir::Op::Unary { .. } | latite::ir::Op::Binary { .. } | latite::ir::Op::Select { .. } | latite::ir::Op::Cast { .. } | latite::ir::Op::Bitcast { .. } | latite::ir::Op::Reshape { .. } | latite::ir::Op::Permute { .. } | latite::ir::Op::Expand { .. } | latite::ir::Op::Slice { .. } | latite::ir::Op::Windows { .. } | latite::ir::Op::Concat { .. } | latite::ir::Op::Pad { .. } | latite::ir::Op::Gather { .. } | latite::ir::Op::Scatter { .. } | latite::ir::Op::Reduce { .. } | latite::ir::Op::ArgReduce { .. } | latite::ir::Op::Scan { .. } | latite::ir::Op::ArgSort { .. } | latite::ir::Op::Softmax { .. } | latite::ir::Op::Norm { .. } | latite::ir::Op::MatMul { .. } | latite::ir::Op::Conv { .. } | latite::ir::Op::Attention { .. } | latite::ir::Op::Rotary { .. } | latite::ir::Op::Dequantize { .. } | latite::ir::Op::Recurrent { .. } | latite::ir::Op::Item { .. } | latite::ir::Op::NonZero { .. } | latite::ir::Op::Suppress { .. } | latite::ir::Op::Foreign { .. } => {} } }
fn _603(a0: &latite::ir::Op) { std::mem::forget::<std::collections::BTreeSet<latite::ir::Symbol>>(latite::ir::Op::symbols(a0)); }
fn _604(a0: &latite::ir::Op, a1: &[&latite::ir::Type]) { std::mem::forget::<latite::ir::Result<latite::ir::Type>>(latite::ir::Op::infer(a0, a1)); }
fn _605(a0: &latite::ir::Op) { std::mem::forget::<&'static str>(latite::ir::Op::name(a0)); }
fn _606(a0: &latite::ir::Op) { std::mem::forget::<bool>(latite::ir::Op::is_view(a0)); }
fn _607(a0: &latite::ir::Op) { std::mem::forget::<bool>(latite::ir::Op::is_elementwise(a0)); }
fn _608(a0: &latite::ir::Op) { std::mem::forget::<std::option::Option<&latite::ir::Symbol>>(latite::ir::Op::defined_symbol(a0)); }
fn _609(a0: &latite::ir::Op, a1: impl std::ops::FnMut(&latite::ir::Dim) -> latite::ir::Dim) { std::mem::forget::<latite::ir::Op>(latite::ir::Op::map_dims(a0, a1)); }
fn _610(a0: &latite::ir::Op) { fn has<'a>(_: impl std::fmt::Display) {} has(latite::ir::Op::with_attributes(a0)); }
fn _611() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::hash::Hash + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Op>()); }
fn _612() { latite::ir::PadMode::Constant; }
fn _613() { latite::ir::PadMode::Reflect; }
fn _614() { latite::ir::PadMode::Edge; }
fn _615() { latite::ir::PadMode::Wrap; }
fn _616() { match any::<latite::ir::PadMode>() { latite::ir::PadMode::Constant { .. } | latite::ir::PadMode::Reflect { .. } | latite::ir::PadMode::Edge { .. } | latite::ir::PadMode::Wrap { .. } => {} } }
fn _617() { const _: () = assert!(latite::ir::PadMode::Constant as usize == 0 && latite::ir::PadMode::Reflect as usize == 1 && latite::ir::PadMode::Edge as usize == 2 && latite::ir::PadMode::Wrap as usize == 3); }
fn _618() { const _: &[latite::ir::PadMode] = latite::ir::PadMode::ALL; }
const fn _619(a0: latite::ir::PadMode) { std::mem::forget::<&'static str>(latite::ir::PadMode::name(a0)); }
fn _620(a0: &str) { std::mem::forget::<std::option::Option<latite::ir::PadMode>>(latite::ir::PadMode::from_name(a0)); }
fn _621() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::Ord + std::cmp::PartialEq + std::cmp::PartialOrd + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::PadMode>()); }
fn _622() { latite::ir::Unary::Neg; }
fn _623() { latite::ir::Unary::Abs; }
fn _624() { latite::ir::Unary::Floor; }
fn _625() { latite::ir::Unary::Ceil; }
fn _626() { latite::ir::Unary::Trunc; }
fn _627() { latite::ir::Unary::Round; }
fn _628() { latite::ir::Unary::Sqrt; }
fn _629() { latite::ir::Unary::Rsqrt; }
fn _630() { latite::ir::Unary::Exp; }
fn _631() { latite::ir::Unary::Expm1; }
fn _632() { latite::ir::Unary::Log; }
fn _633() { latite::ir::Unary::Log1p; }
fn _634() { latite::ir::Unary::Sin; }
fn _635() { latite::ir::Unary::Cos; }
fn _636() { latite::ir::Unary::Tanh; }
fn _637() { latite::ir::Unary::Sigmoid; }
fn _638() { latite::ir::Unary::Erf; }
fn _639() { latite::ir::Unary::BitNot; }
fn _640() { latite::ir::Unary::LogicalNot; }
fn _641() { match any::<latite::ir::Unary>() { latite::ir::Unary::Neg { .. } | latite::ir::Unary::Abs { .. } | latite::ir::Unary::Floor { .. } | latite::ir::Unary::Ceil { .. } | latite::ir::Unary::Trunc { .. } | latite::ir::Unary::Round { .. } | latite::ir::Unary::Sqrt { .. } | latite::ir::Unary::Rsqrt { .. } | latite::ir::Unary::Exp { .. } | latite::ir::Unary::Expm1 { .. } | latite::ir::Unary::Log { .. } | latite::ir::Unary::Log1p { .. } | latite::ir::Unary::Sin { .. } | latite::ir::Unary::Cos { .. } | latite::ir::Unary::Tanh { .. } | latite::ir::Unary::Sigmoid { .. } | latite::ir::Unary::Erf { .. } | latite::ir::Unary::BitNot { .. } | latite::ir::Unary::LogicalNot { .. } => {} } }
fn _642() { const _: () = assert!(latite::ir::Unary::Neg as usize == 0 && latite::ir::Unary::Abs as usize == 1 && latite::ir::Unary::Floor as usize == 2 && latite::ir::Unary::Ceil as usize == 3 && latite::ir::Unary::Trunc as usize == 4 && latite::ir::Unary::Round as usize == 5 && latite::ir::Unary::Sqrt as usize == 6 && latite::ir::Unary::Rsqrt as usize == 7 && latite::ir::Unary::Exp as usize == 8 && latite::ir::Unary::Expm1 as usize == 9 && latite::ir::Unary::Log as usize == 10 && latite::ir::Unary::Log1p as usize == 11 && latite::ir::Unary::Sin as usize == 12 && latite::ir::Unary::Cos as usize == 13 && latite::ir::Unary::Tanh as usize == 14 && latite::ir::Unary::Sigmoid as usize == 15 && latite::ir::Unary::Erf as usize == 16 && latite::ir::Unary::BitNot as usize == 17 && latite::ir::Unary::LogicalNot as usize == 18); }
fn _643() { const _: &[latite::ir::Unary] = latite::ir::Unary::ALL; }
const fn _644(a0: latite::ir::Unary) { std::mem::forget::<&'static str>(latite::ir::Unary::name(a0)); }
fn _645(a0: &str) { std::mem::forget::<std::option::Option<latite::ir::Unary>>(latite::ir::Unary::from_name(a0)); }
fn _646() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::Ord + std::cmp::PartialEq + std::cmp::PartialOrd + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Unary>()); }
fn _647() { latite::ir::Scalar::Int(any::<i128>()); }
fn _648() { latite::ir::Scalar::Float(any::<f64>()); }
fn _649() { match any::<latite::ir::Scalar>() { latite::ir::Scalar::Int { .. } | latite::ir::Scalar::Float { .. } => {} } }
fn _650(a0: latite::ir::Scalar) { std::mem::forget::<f64>(latite::ir::Scalar::to_f64(a0)); }
fn _651(a0: latite::ir::Scalar) { std::mem::forget::<i128>(latite::ir::Scalar::to_i128(a0)); }
fn _652() { fn has<It: for<'r> std::convert::From<bool>>() {} has::<latite::ir::Scalar>(); }
fn _653() { fn has<It: for<'r> std::convert::From<i8>>() {} has::<latite::ir::Scalar>(); }
fn _654() { fn has<It: for<'r> std::convert::From<u8>>() {} has::<latite::ir::Scalar>(); }
fn _655() { fn has<It: for<'r> std::convert::From<i16>>() {} has::<latite::ir::Scalar>(); }
fn _656() { fn has<It: for<'r> std::convert::From<u16>>() {} has::<latite::ir::Scalar>(); }
fn _657() { fn has<It: for<'r> std::convert::From<i32>>() {} has::<latite::ir::Scalar>(); }
fn _658() { fn has<It: for<'r> std::convert::From<u32>>() {} has::<latite::ir::Scalar>(); }
fn _659() { fn has<It: for<'r> std::convert::From<i64>>() {} has::<latite::ir::Scalar>(); }
fn _660() { fn has<It: for<'r> std::convert::From<u64>>() {} has::<latite::ir::Scalar>(); }
fn _661() { fn has<It: for<'r> std::convert::From<i128>>() {} has::<latite::ir::Scalar>(); }
fn _662() { fn has<It: for<'r> std::convert::From<f32>>() {} has::<latite::ir::Scalar>(); }
fn _663() { fn has<It: for<'r> std::convert::From<f64>>() {} has::<latite::ir::Scalar>(); }
fn _664() { fn has(_: &(impl std::clone::Clone + std::cmp::PartialEq + std::fmt::Debug + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::ir::Scalar>()); }
fn _665() { use latite::ir::Tensor as _; use latite::runtime::Tensor as _; }
const _: fn(latite_runtime::Tensor) -> latite::ir::Tensor = |it| it;
const _: fn(latite_runtime::Tensor) -> latite::runtime::Tensor = |it| it;
fn _668(a0: latite_runtime::DType, a1: impl std::convert::Into<std::vec::Vec<usize>>, a2: impl std::convert::Into<bytes::Bytes>) { std::mem::forget::<latite::ir::Result<latite_runtime::Tensor>>(latite_runtime::Tensor::new(a0, a1, a2)); }
fn _669<S: std::convert::Into<latite::ir::Scalar>>(a0: latite_runtime::DType, a1: impl std::convert::Into<std::vec::Vec<usize>>, a2: impl std::iter::IntoIterator<Item = S>) { std::mem::forget::<latite::ir::Result<latite_runtime::Tensor>>(latite_runtime::Tensor::from_values(a0, a1, a2)); }
fn _670(a0: latite_runtime::DType, a1: impl std::convert::Into<latite::ir::Scalar>) { std::mem::forget::<latite_runtime::Tensor>(latite_runtime::Tensor::scalar(a0, a1)); }
fn _671(a0: &latite_runtime::Tensor) { std::mem::forget::<latite_runtime::DType>(latite_runtime::Tensor::dtype(a0)); }
fn _672(a0: &latite_runtime::Tensor) { std::mem::forget::<&[usize]>(latite_runtime::Tensor::shape(a0)); }
fn _673(a0: &latite_runtime::Tensor) { std::mem::forget::<&bytes::Bytes>(latite_runtime::Tensor::bytes(a0)); }
fn _674(a0: &latite_runtime::Tensor) { std::mem::forget::<usize>(latite_runtime::Tensor::len(a0)); }
fn _675(a0: &latite_runtime::Tensor) { std::mem::forget::<bool>(latite_runtime::Tensor::is_empty(a0)); }
fn _676(a0: &latite_runtime::Tensor) { std::mem::forget::<latite::ir::Type>(latite_runtime::Tensor::ty(a0)); }
fn _677(a0: &latite_runtime::Tensor, a1: impl std::convert::Into<std::vec::Vec<usize>>) { std::mem::forget::<latite::ir::Result<latite_runtime::Tensor>>(latite_runtime::Tensor::reshaped(a0, a1)); }
fn _678(a0: &latite_runtime::Tensor) { fn has<'a>(_: impl std::iter::ExactSizeIterator<Item = latite::ir::Scalar>) {} has(latite_runtime::Tensor::values(a0)); }
fn _679(a0: &latite_runtime::Tensor, a1: usize) { std::mem::forget::<std::option::Option<latite::ir::Scalar>>(latite_runtime::Tensor::element(a0, a1)); }
fn _680(a0: &latite_runtime::Tensor) { std::mem::forget::<std::option::Option<latite::ir::Scalar>>(latite_runtime::Tensor::uniform_value(a0)); }
fn _681<T: bytemuck::Pod>(a0: &latite_runtime::Tensor) { std::mem::forget::<std::borrow::Cow<'_, [T]>>(latite_runtime::Tensor::as_slice(a0)); }
fn _682<T: bytemuck::Pod + std::marker::Send>(a0: latite_runtime::DType, a1: impl std::convert::Into<std::vec::Vec<usize>>, a2: std::vec::Vec<T>) { std::mem::forget::<latite::ir::Result<latite_runtime::Tensor>>(latite_runtime::Tensor::from_vec(a0, a1, a2)); }
fn _683() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::hash::Hash + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::Tensor>()); }
fn _684() { own::<std::string::String>(&any::<latite::Target>().name); }
fn _685() { own::<latite_runtime::Capabilities>(&any::<latite::Target>().capabilities); }
fn _686() { own::<bool>(&any::<latite::Target>().open); }
fn _687() { latite::Target {name: any(), capabilities: any(), open: any()}; }
fn _688() { const _: [&str; 4] = latite::Target::BUILT_IN; }
fn _689(a0: impl std::convert::Into<std::string::String>, a1: latite_runtime::Capabilities) { std::mem::forget::<latite::Target>(latite::Target::of_device(a0, a1)); }
fn _690(a0: &str) { std::mem::forget::<std::option::Option<latite::Target>>(latite::Target::built_in(a0)); }
fn _691(a0: &str, a1: impl std::ops::FnOnce() -> std::result::Result<latite::Target, std::string::String>) { std::mem::forget::<std::result::Result<latite::Target, _>>(latite::Target::resolve(a0, a1)); }
fn _692(a0: &std::path::Path) { std::mem::forget::<std::result::Result<latite::Target, _>>(latite::Target::from_file(a0)); }
fn _693(a0: &latite::Target, a1: latite_runtime::Feature) { std::mem::forget::<bool>(latite::Target::has(a0, a1)); }
fn _694() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::default::Default + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite::Target>()); }
fn _695() { use latite::runtime::Device as _; }
const _: fn(latite_runtime::Device) -> latite::runtime::Device = |it| it;
fn _697() { std::mem::forget::<latite_runtime::Result<latite_runtime::Device>>(latite_runtime::Device::new()); }
fn _698(a0: &latite_runtime::Options) { std::mem::forget::<latite_runtime::Result<latite_runtime::Device>>(latite_runtime::Device::open(a0)); }
fn _699(a0: &latite_runtime::Device) { std::mem::forget::<&latite_runtime::DeviceInfo>(latite_runtime::Device::info(a0)); }
fn _700(a0: &latite_runtime::Device) { std::mem::forget::<u64>(latite_runtime::Device::allocated_bytes(a0)); }
unsafe fn _701(a0: latite_runtime::ash::vk::PFN_vkGetInstanceProcAddr, a1: &latite_runtime::Options) { std::mem::forget::<latite_runtime::Result<latite_runtime::Device>>(latite_runtime::Device::open_with_loader(a0, a1)); }
unsafe fn _702(a0: &latite_runtime::ExternalDevice, a1: &latite_runtime::Options) { std::mem::forget::<latite_runtime::Result<latite_runtime::Device>>(latite_runtime::Device::from_external(a0, a1)); }
fn _703() { fn has(_: &(impl std::clone::Clone + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::Device>()); }
fn _704() { use latite::runtime::DeviceInfo as _; }
const _: fn(latite_runtime::DeviceInfo) -> latite::runtime::DeviceInfo = |it| it;
fn _706() { own::<usize>(&any::<latite_runtime::DeviceInfo>().index); }
fn _707() { own::<std::string::String>(&any::<latite_runtime::DeviceInfo>().name); }
fn _708() { own::<latite_runtime::DeviceKind>(&any::<latite_runtime::DeviceInfo>().kind); }
fn _709() { own::<std::string::String>(&any::<latite_runtime::DeviceInfo>().driver); }
fn _710() { own::<[u32; 3]>(&any::<latite_runtime::DeviceInfo>().api_version); }
fn _711() { own::<u64>(&any::<latite_runtime::DeviceInfo>().memory_bytes); }
fn _712() { own::<latite_runtime::Capabilities>(&any::<latite_runtime::DeviceInfo>().capabilities); }
fn _713() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::DeviceInfo>()); }
fn _714() { use latite::runtime::DeviceKind as _; }
const _: fn(latite_runtime::DeviceKind) -> latite::runtime::DeviceKind = |it| it;
fn _716() { latite_runtime::DeviceKind::Discrete; }
fn _717() { latite_runtime::DeviceKind::Integrated; }
fn _718() { latite_runtime::DeviceKind::Virtual; }
fn _719() { latite_runtime::DeviceKind::Other; }
fn _720() { latite_runtime::DeviceKind::Cpu; }
fn _721() { const _: () = assert!(latite_runtime::DeviceKind::Discrete as usize == 0 && latite_runtime::DeviceKind::Integrated as usize == 1 && latite_runtime::DeviceKind::Virtual as usize == 2 && latite_runtime::DeviceKind::Other as usize == 3 && latite_runtime::DeviceKind::Cpu as usize == 4); }
fn _722() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::Ord + std::cmp::PartialEq + std::cmp::PartialOrd + std::fmt::Debug + std::fmt::Display + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::DeviceKind>()); }
fn _723() { use latite::runtime::devices as _; }
fn _724() { std::mem::forget::<latite_runtime::Result<std::vec::Vec<latite_runtime::DeviceInfo>>>(latite_runtime::devices()); }
fn _725() { use latite::runtime::Error as _; }
const _: fn(latite_runtime::Error) -> latite::runtime::Error = |it| it;
fn _727() { latite_runtime::Error::Program(any::<_>()); }
fn _728() { latite_runtime::Error::Setting{name: any::<&'static str>(), value: any::<std::string::String>(), expected: any::<std::string::String>()}; }
fn _729() { latite_runtime::Error::NoDevice(any::<std::string::String>()); }
fn _730() { latite_runtime::Error::Unsupported(any::<std::string::String>()); }
fn _731() { latite_runtime::Error::UnknownName{kind: any::<&'static str>(), name: any::<std::string::String>(), known: any::<std::vec::Vec<std::string::String>>()}; }
fn _732() { latite_runtime::Error::Input(any::<std::string::String>()); }
fn _733() { latite_runtime::Error::TooLarge(any::<std::string::String>()); }
fn _734() { latite_runtime::Error::Fault(any::<std::string::String>()); }
fn _735() { latite_runtime::Error::Cpu(any::<std::string::String>()); }
fn _736() { latite_runtime::Error::OutOfMemory(any::<std::string::String>()); }
fn _737() { latite_runtime::Error::DeviceLost; }
fn _738() { latite_runtime::Error::Timeout(any::<std::time::Duration>()); }
fn _739() { latite_runtime::Error::Vulkan{doing: any::<&'static str>(), code: any::<i32>()}; }
fn _740() { latite_runtime::Error::Validation(any::<std::string::String>()); }
fn _741() { latite_runtime::Error::SelfTest(any::<std::string::String>()); }
fn _742() { latite_runtime::Error::NoSelfTest; }
fn _743() { fn has(_: &(impl std::error::Error + std::fmt::Debug + std::fmt::Display + std::marker::Send + std::marker::Sync + std::marker::Unpin)) {} has(&any::<latite_runtime::Error>()); }
fn _744() { use latite::runtime::Result as _; }
fn _745<T, E>() { let _: std::result::Result<T, E> = any::<latite_runtime::Result<T, E>>(); }
fn _746() { use latite::runtime::Options as _; }
const _: fn(latite_runtime::Options) -> latite::runtime::Options = |it| it;
fn _748() { own::<std::option::Option<std::string::String>>(&any::<latite_runtime::Options>().device); }
fn _749() { own::<std::option::Option<latite_runtime::Capabilities>>(&any::<latite_runtime::Options>().hold_to); }
fn _750() { own::<std::vec::Vec<latite_runtime::Feature>>(&any::<latite_runtime::Options>().disable); }
fn _751() { own::<bool>(&any::<latite_runtime::Options>().validate); }
fn _752() { own::<std::option::Option<std::path::PathBuf>>(&any::<latite_runtime::Options>().pipeline_cache); }
fn _753() { own::<std::option::Option<std::time::Duration>>(&any::<latite_runtime::Options>().timeout); }
fn _754() { own::<std::option::Option<u64>>(&any::<latite_runtime::Options>().direct_input_bytes); }
fn _755() { own::<std::option::Option<u64>>(&any::<latite_runtime::Options>().direct_output_bytes); }
fn _756() { own::<std::option::Option<u64>>(&any::<latite_runtime::Options>().submission_flops); }
fn _757() { std::mem::forget::<latite_runtime::Result<latite_runtime::Options>>(latite_runtime::Options::from_env()); }
fn _758() { fn has(_: &(impl std::clone::Clone + std::default::Default + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::Options>()); }
fn _759() { use latite::runtime::Program as _; }
const _: fn(latite_runtime::Program) -> latite::runtime::Program = |it| it;
fn _761(a0: &latite_runtime::Device, a1: impl std::convert::AsRef<std::path::Path>) { std::mem::forget::<latite_runtime::Result<latite_runtime::Program>>(latite_runtime::Program::load(a0, a1)); }
fn _762(a0: &latite_runtime::Device, a1: latite_runtime::ProgramFile) { std::mem::forget::<latite_runtime::Result<latite_runtime::Program>>(latite_runtime::Program::new(a0, a1)); }
fn _763(a0: &latite_runtime::Program) { std::mem::forget::<&[latite_runtime::Signature]>(latite_runtime::Program::signatures(a0)); }
fn _764(a0: &latite_runtime::Program) { std::mem::forget::<&latite_runtime::ProgramFile>(latite_runtime::Program::file(a0)); }
fn _765(a0: &latite_runtime::Program) { std::mem::forget::<latite_runtime::Device>(latite_runtime::Program::device(a0)); }
fn _766(a0: &latite_runtime::Program) { std::mem::forget::<latite_runtime::Result<latite_runtime::Session>>(latite_runtime::Program::session(a0)); }
fn _767(a0: &latite_runtime::Program) { std::mem::forget::<latite_runtime::Result<usize>>(latite_runtime::Program::self_test(a0)); }
fn _768(a0: &latite_runtime::Program, a1: &str, a2: &[latite_runtime::Argument<'_>], a3: usize) { std::mem::forget::<latite_runtime::Result<latite_runtime::Tuning>>(latite_runtime::Program::tune(a0, a1, a2, a3)); }
fn _769() { fn has(_: &(impl std::clone::Clone + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::Program>()); }
fn _770() { use latite::runtime::Signature as _; }
const _: fn(latite_runtime::Signature) -> latite::runtime::Signature = |it| it;
fn _772() { own::<std::string::String>(&any::<latite_runtime::Signature>().name); }
fn _773() { own::<std::vec::Vec<latite::ir::Input>>(&any::<latite_runtime::Signature>().inputs); }
fn _774() { own::<std::vec::Vec<latite::ir::Input>>(&any::<latite_runtime::Signature>().outputs); }
fn _775<N: std::convert::AsRef<str>, T>(a0: &latite_runtime::Signature, a1: impl std::iter::IntoIterator<Item = (N, T)>) { std::mem::forget::<latite_runtime::Result<std::vec::Vec<T>>>(latite_runtime::Signature::arrange(a0, a1)); }
fn _776() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::Signature>()); }
fn _777() { use latite::runtime::Session as _; }
const _: fn(latite_runtime::Session) -> latite::runtime::Session = |it| it;
fn _779(a0: &mut latite_runtime::Session, a1: impl std::convert::Into<std::string::String>, a2: std::sync::Arc<(dyn std::ops::Fn(&latite::ir::Foreign, &[&latite_runtime::Tensor]) -> latite_runtime::Result<latite_runtime::Tensor, std::string::String> + std::marker::Send + std::marker::Sync)>) { std::mem::forget::<()>(latite_runtime::Session::register_kernel(a0, a1, a2)); }
fn _780(a0: &mut latite_runtime::Session, a1: &[latite_runtime::Argument<'_>]) { std::mem::forget::<latite_runtime::Result<std::time::Duration>>(latite_runtime::Session::gpu_time(a0, a1)); }
fn _781(a0: &mut latite_runtime::Session, a1: &[latite_runtime::Argument<'_>]) { std::mem::forget::<latite_runtime::Result<(std::vec::Vec<latite_runtime::Step>, latite_runtime::Outputs<'_>)>>(latite_runtime::Session::profile(a0, a1)); }
fn _782(a0: &latite_runtime::Session) { std::mem::forget::<u64>(latite_runtime::Session::activation_bytes(a0)); }
fn _783(a0: &latite_runtime::Session) { std::mem::forget::<&latite_runtime::Program>(latite_runtime::Session::program(a0)); }
fn _784(a0: &latite_runtime::Session) { std::mem::forget::<&latite_runtime::Signature>(latite_runtime::Session::signature(a0)); }
fn _785(a0: &mut latite_runtime::Session, a1: &str) { std::mem::forget::<latite_runtime::Result<()>>(latite_runtime::Session::select(a0, a1)); }
fn _786(a0: &mut latite_runtime::Session, a1: &[latite_runtime::Tensor]) { std::mem::forget::<latite_runtime::Result<std::vec::Vec<latite_runtime::Tensor>>>(latite_runtime::Session::run(a0, a1)); }
fn _787(a0: &mut latite_runtime::Session, a1: &[latite_runtime::Argument<'_>]) { std::mem::forget::<latite_runtime::Result<latite_runtime::Outputs<'_>>>(latite_runtime::Session::call(a0, a1)); }
fn _788(a0: &mut latite_runtime::Session, a1: usize, a2: bool) { std::mem::forget::<latite_runtime::Result<()>>(latite_runtime::Session::keep_on_device(a0, a1, a2)); }
fn _789(a0: &mut latite_runtime::Session) { std::mem::forget::<latite_runtime::Result<()>>(latite_runtime::Session::reset(a0)); }
fn _790(a0: &mut latite_runtime::Session, a1: &str) { std::mem::forget::<latite_runtime::Result<latite_runtime::Tensor>>(latite_runtime::Session::state(a0, a1)); }
fn _791(a0: &mut latite_runtime::Session, a1: &str, a2: &latite_runtime::Tensor) { std::mem::forget::<latite_runtime::Result<()>>(latite_runtime::Session::set_state(a0, a1, a2)); }
fn _792() { fn has(_: &(impl std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin)) {} has(&any::<latite_runtime::Session>()); }
fn _793() { use latite::runtime::Step as _; }
const _: fn(latite_runtime::Step) -> latite::runtime::Step = |it| it;
fn _795() { own::<std::string::String>(&any::<latite_runtime::Step>().kernel); }
fn _796() { own::<std::string::String>(&any::<latite_runtime::Step>().variant); }
fn _797() { own::<std::vec::Vec<std::string::String>>(&any::<latite_runtime::Step>().nodes); }
fn _798() { own::<bool>(&any::<latite_runtime::Step>().on_cpu); }
fn _799() { own::<std::time::Duration>(&any::<latite_runtime::Step>().time); }
fn _800() { own::<u64>(&any::<latite_runtime::Step>().flops); }
fn _801() { own::<u64>(&any::<latite_runtime::Step>().bytes); }
fn _802() { fn has(_: &(impl std::clone::Clone + std::default::Default + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::Step>()); }
fn _803() { use latite::runtime::Outputs as _; }
const _: fn(latite_runtime::Outputs<'static>) -> latite::runtime::Outputs<'static> = |it| it;
fn _805<'a>(a0: &latite_runtime::Outputs<'a>) { std::mem::forget::<usize>(latite_runtime::Outputs::len(a0)); }
fn _806<'a>(a0: &latite_runtime::Outputs<'a>) { std::mem::forget::<bool>(latite_runtime::Outputs::is_empty(a0)); }
fn _807<'a>(a0: &latite_runtime::Outputs<'a>, a1: usize) { std::mem::forget::<latite_runtime::Result<latite_runtime::TensorView<'a>>>(latite_runtime::Outputs::view(a0, a1)); }
fn _808<'a>(a0: &latite_runtime::Outputs<'a>, a1: usize) { std::mem::forget::<bool>(latite_runtime::Outputs::is_on_device(a0, a1)); }
fn _809<'a>(a0: &latite_runtime::Outputs<'a>, a1: usize) { std::mem::forget::<latite_runtime::Result<latite_runtime::DeviceTensor>>(latite_runtime::Outputs::on_device(a0, a1)); }
fn _810<'a>(a0: &latite_runtime::Outputs<'a>) { std::mem::forget::<latite_runtime::Result<std::vec::Vec<latite_runtime::Tensor>>>(latite_runtime::Outputs::to_tensors(a0)); }
fn _811() { fn has(_: &(impl std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::Outputs<'static>>()); }
fn _812() { use latite::runtime::Argument as _; }
const _: fn(latite_runtime::Argument<'static>) -> latite::runtime::Argument<'static> = |it| it;
fn _814<'a>() { latite_runtime::Argument::Host(any::<latite_runtime::TensorView<'a>>()); }
fn _815<'a>() { latite_runtime::Argument::Device(any::<&'a latite_runtime::DeviceTensor>()); }
fn _816() { match any::<latite_runtime::Argument<'static>>() { latite_runtime::Argument::Host { .. } | latite_runtime::Argument::Device { .. } => {} } }
fn _817<'a>() { fn has<'a, It: for<'r> std::convert::From<&'a latite_runtime::Tensor>>() {} has::<latite_runtime::Argument<'a>>(); }
fn _818<'a>() { fn has<'a, It: for<'r> std::convert::From<latite_runtime::TensorView<'a>>>() {} has::<latite_runtime::Argument<'a>>(); }
fn _819<'a>() { fn has<'a, It: for<'r> std::convert::From<&'a latite_runtime::DeviceTensor>>() {} has::<latite_runtime::Argument<'a>>(); }
fn _820() { fn has(_: &(impl std::clone::Clone + std::fmt::Debug + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::Argument<'static>>()); }
fn _821() { use latite::runtime::DeviceTensor as _; }
const _: fn(latite_runtime::DeviceTensor) -> latite::runtime::DeviceTensor = |it| it;
fn _823(a0: &latite_runtime::Device, a1: &latite_runtime::Tensor) { std::mem::forget::<latite_runtime::Result<latite_runtime::DeviceTensor>>(latite_runtime::DeviceTensor::new(a0, a1)); }
fn _824(a0: &latite_runtime::DeviceTensor) { std::mem::forget::<latite_runtime::DType>(latite_runtime::DeviceTensor::dtype(a0)); }
fn _825(a0: &latite_runtime::DeviceTensor) { std::mem::forget::<&[usize]>(latite_runtime::DeviceTensor::shape(a0)); }
fn _826(a0: &latite_runtime::DeviceTensor) { std::mem::forget::<latite_runtime::Result<latite_runtime::Tensor>>(latite_runtime::DeviceTensor::to_tensor(a0)); }
fn _827<'a>() { fn has<'a, It: for<'r> std::convert::From<&'a latite_runtime::DeviceTensor>>() {} has::<latite_runtime::Argument<'a>>(); }
fn _828() { fn has(_: &(impl std::clone::Clone + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::DeviceTensor>()); }
fn _829() { use latite::runtime::TensorView as _; }
const _: fn(latite_runtime::TensorView<'static>) -> latite::runtime::TensorView<'static> = |it| it;
fn _831<'a>() { own::<latite_runtime::DType>(&any::<latite_runtime::TensorView<'static>>().dtype); }
fn _832<'a>() { own::<&'a [usize]>(&any::<latite_runtime::TensorView<'static>>().shape); }
fn _833<'a>() { own::<&'a [u8]>(&any::<latite_runtime::TensorView<'static>>().bytes); }
fn _834() { latite_runtime::TensorView {dtype: any(), shape: any(), bytes: any()}; }
fn _835(a0: latite_runtime::TensorView<'_>) { std::mem::forget::<latite_runtime::Result<latite_runtime::Tensor>>(latite_runtime::TensorView::to_tensor(a0)); }
fn _836<'a>() { fn has<'a, It: for<'r> std::convert::From<&'a latite_runtime::Tensor>>() {} has::<latite_runtime::TensorView<'a>>(); }
fn _837<'a>() { fn has<'a, It: for<'r> std::convert::From<latite_runtime::TensorView<'a>>>() {} has::<latite_runtime::Argument<'a>>(); }
fn _838() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::fmt::Debug + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::TensorView<'static>>()); }
fn _839() { use latite::runtime::Trial as _; }
const _: fn(latite_runtime::Trial) -> latite::runtime::Trial = |it| it;
fn _841() { own::<std::string::String>(&any::<latite_runtime::Trial>().kernel); }
fn _842() { own::<std::vec::Vec<std::string::String>>(&any::<latite_runtime::Trial>().nodes); }
fn _843() { own::<std::vec::Vec<(std::string::String, std::time::Duration)>>(&any::<latite_runtime::Trial>().variants); }
fn _844() { own::<usize>(&any::<latite_runtime::Trial>().winner); }
fn _845() { fn has(_: &(impl std::clone::Clone + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::Trial>()); }
fn _846() { use latite::runtime::Tuning as _; }
const _: fn(latite_runtime::Tuning) -> latite::runtime::Tuning = |it| it;
fn _848() { own::<_>(&any::<latite_runtime::Tuning>().program); }
fn _849() { own::<std::vec::Vec<latite_runtime::Trial>>(&any::<latite_runtime::Tuning>().dispatches); }
fn _850() { fn has(_: &(impl std::clone::Clone + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::Tuning>()); }
fn _851() { use latite::runtime::ExternalDevice as _; }
const _: fn(latite_runtime::ExternalDevice) -> latite::runtime::ExternalDevice = |it| it;
fn _853() { own::<latite_runtime::ash::vk::PFN_vkGetInstanceProcAddr>(&any::<latite_runtime::ExternalDevice>().get_instance_proc_addr); }
fn _854() { own::<latite_runtime::ash::vk::Instance>(&any::<latite_runtime::ExternalDevice>().instance); }
fn _855() { own::<u32>(&any::<latite_runtime::ExternalDevice>().api_version); }
fn _856() { own::<latite_runtime::ash::vk::PhysicalDevice>(&any::<latite_runtime::ExternalDevice>().physical_device); }
fn _857() { own::<latite_runtime::ash::vk::Device>(&any::<latite_runtime::ExternalDevice>().device); }
fn _858() { own::<u32>(&any::<latite_runtime::ExternalDevice>().queue_family); }
fn _859() { own::<u32>(&any::<latite_runtime::ExternalDevice>().queue_index); }
fn _860() { own::<std::vec::Vec<latite_runtime::Feature>>(&any::<latite_runtime::ExternalDevice>().features); }
fn _861() { own::<bool>(&any::<latite_runtime::ExternalDevice>().full_subgroups); }
fn _862() { latite_runtime::ExternalDevice {get_instance_proc_addr: any(), instance: any(), api_version: any(), physical_device: any(), device: any(), queue_family: any(), queue_index: any(), features: any(), full_subgroups: any()}; }
fn _863() { fn has(_: &(impl std::clone::Clone + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::ExternalDevice>()); }
fn _864() { use latite::runtime::Capabilities as _; }
const _: fn(latite_runtime::Capabilities) -> latite::runtime::Capabilities = |it| it;
fn _866() { own::<std::vec::Vec<latite_runtime::Feature>>(&any::<latite_runtime::Capabilities>().features); }
fn _867() { own::<_>(&any::<latite_runtime::Capabilities>().limits); }
fn _868() { own::<std::vec::Vec<_>>(&any::<latite_runtime::Capabilities>().matrix_shapes); }
fn _869() { own::<std::vec::Vec<u32>>(&any::<latite_runtime::Capabilities>().subgroup_sizes); }
fn _870() { latite_runtime::Capabilities {features: any(), limits: any(), matrix_shapes: any(), subgroup_sizes: any()}; }
fn _871() { std::mem::forget::<latite_runtime::Capabilities>(latite_runtime::Capabilities::minimum()); }
fn _872(a0: &latite_runtime::Capabilities, a1: latite_runtime::Feature) { std::mem::forget::<bool>(latite_runtime::Capabilities::has(a0, a1)); }
fn _873(a0: &latite_runtime::Capabilities) { std::mem::forget::<std::option::Option<std::string::String>>(latite_runtime::Capabilities::missing(a0, any::<&_>())); }
fn _874(a0: &latite_runtime::Capabilities, a1: &latite_runtime::Capabilities) { std::mem::forget::<latite_runtime::Capabilities>(latite_runtime::Capabilities::intersection(a0, a1)); }
fn _875() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::PartialEq + std::default::Default + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::Capabilities>()); }
fn _876() { use latite::runtime::Feature as _; }
const _: fn(latite_runtime::Feature) -> latite::runtime::Feature = |it| it;
fn _878() { latite_runtime::Feature::BufferAddress; }
fn _879() { latite_runtime::Feature::Storage8; }
fn _880() { latite_runtime::Feature::Storage16; }
fn _881() { latite_runtime::Feature::Float16; }
fn _882() { latite_runtime::Feature::Float64; }
fn _883() { latite_runtime::Feature::Subgroups; }
fn _884() { latite_runtime::Feature::PreserveNan; }
fn _885() { latite_runtime::Feature::IntegerDot; }
fn _886() { latite_runtime::Feature::CooperativeMatrix; }
fn _887() { latite_runtime::Feature::CooperativeMatrix2; }
fn _888() { match any::<latite_runtime::Feature>() { latite_runtime::Feature::BufferAddress { .. } | latite_runtime::Feature::Storage8 { .. } | latite_runtime::Feature::Storage16 { .. } | latite_runtime::Feature::Float16 { .. } | latite_runtime::Feature::Float64 { .. } | latite_runtime::Feature::Subgroups { .. } | latite_runtime::Feature::PreserveNan { .. } | latite_runtime::Feature::IntegerDot { .. } | latite_runtime::Feature::CooperativeMatrix { .. } | latite_runtime::Feature::CooperativeMatrix2 { .. } => {} } }
fn _889() { const _: () = assert!(latite_runtime::Feature::BufferAddress as usize == 0 && latite_runtime::Feature::Storage8 as usize == 1 && latite_runtime::Feature::Storage16 as usize == 2 && latite_runtime::Feature::Float16 as usize == 3 && latite_runtime::Feature::Float64 as usize == 4 && latite_runtime::Feature::Subgroups as usize == 5 && latite_runtime::Feature::PreserveNan as usize == 6 && latite_runtime::Feature::IntegerDot as usize == 7 && latite_runtime::Feature::CooperativeMatrix as usize == 8 && latite_runtime::Feature::CooperativeMatrix2 as usize == 9); }
fn _890() { const _: [latite_runtime::Feature; 10] = latite_runtime::Feature::ALL; }
const fn _891(a0: latite_runtime::Feature) { std::mem::forget::<&'static str>(latite_runtime::Feature::name(a0)); }
fn _892(a0: &str) { std::mem::forget::<std::option::Option<latite_runtime::Feature>>(latite_runtime::Feature::from_name(a0)); }
fn _893() { fn has(_: &(impl std::clone::Clone + std::cmp::Eq + std::cmp::Ord + std::cmp::PartialEq + std::cmp::PartialOrd + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::marker::Copy + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::Feature>()); }
fn _894() { use latite::runtime::ProgramFile as _; }
const _: fn(latite_runtime::ProgramFile) -> latite::runtime::ProgramFile = |it| it;
fn _896(a0: impl std::convert::AsRef<std::path::Path>) { std::mem::forget::<std::result::Result<latite_runtime::ProgramFile, _>>(latite_runtime::ProgramFile::open(a0)); }
fn _897(a0: &std::fs::File, a1: u64, a2: u64) { std::mem::forget::<std::result::Result<latite_runtime::ProgramFile, _>>(latite_runtime::ProgramFile::open_range(a0, a1, a2)); }
fn _898(a0: impl std::convert::Into<bytes::Bytes>) { std::mem::forget::<std::result::Result<latite_runtime::ProgramFile, _>>(latite_runtime::ProgramFile::from_bytes(a0)); }
fn _899(a0: &latite_runtime::ProgramFile) { std::mem::forget::<&_>(latite_runtime::ProgramFile::program(a0)); }
fn _900(a0: &latite_runtime::ProgramFile, a1: u32) { std::mem::forget::<bytes::Bytes>(latite_runtime::ProgramFile::blob(a0, a1)); }
fn _901(a0: &latite_runtime::ProgramFile) { std::mem::forget::<u64>(latite_runtime::ProgramFile::len(a0)); }
fn _902() { fn has(_: &(impl std::clone::Clone + std::fmt::Debug + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe)) {} has(&any::<latite_runtime::ProgramFile>()); }
