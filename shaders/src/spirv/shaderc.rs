use std::sync::LazyLock;

use shaderc::{CompileOptions, Compiler, EnvVersion, ShaderKind, TargetEnv};

/// Compiles only with shaderc 2025.3 or newer. The library has no call that tells its version.
const VERSION_PROBE: &str = "#version 450
#extension GL_NV_cooperative_matrix2 : require
#extension GL_EXT_integer_dot_product : require
#extension GL_EXT_bfloat16 : require
void main() {}
";
const TOO_OLD: &str =
    "this latite is linked to a shaderc older than 2025.3; build it again with SHADERC_LIB_DIR set to a newer one";

static COMPILER: LazyLock<Result<Compiler, String>> = LazyLock::new(|| {
    let compiler = Compiler::new().map_err(|error| format!("shaderc did not start: {error}"))?;
    compile_with(&compiler, VERSION_PROBE, true).map_err(|_| TOO_OLD)?;
    Ok(compiler)
});

pub fn compile(source: &str, vulkan_1_3: bool) -> Result<Vec<u32>, String> {
    compile_with(COMPILER.as_ref().map_err(String::clone)?, source, vulkan_1_3)
}

fn compile_with(compiler: &Compiler, source: &str, vulkan_1_3: bool) -> Result<Vec<u32>, String> {
    let mut options = CompileOptions::new().map_err(|error| error.to_string())?;
    let version = if vulkan_1_3 { EnvVersion::Vulkan1_3 } else { EnvVersion::Vulkan1_1 };
    options.set_target_env(TargetEnv::Vulkan, version as u32);
    let artifact = compiler.compile_into_spirv(source, ShaderKind::Compute, "shader", "main", Some(&options));
    artifact.map(|artifact| artifact.as_binary().to_vec()).map_err(|error| error.to_string())
}
