use glslang::{Compiler, CompilerOptions, ShaderInput, ShaderSource, ShaderStage, SpirvVersion, Target, VulkanVersion};

pub fn compile(source: &str, vulkan_1_3: bool) -> Result<Vec<u32>, String> {
    if source.contains('\0') {
        return Err("the shader holds a NUL character".into());
    }
    let compiler = Compiler::acquire().ok_or("glslang did not start")?;
    let target = match vulkan_1_3 {
        true => Target::Vulkan { version: VulkanVersion::Vulkan1_3, spirv_version: SpirvVersion::SPIRV1_6 },
        false => Target::Vulkan { version: VulkanVersion::Vulkan1_1, spirv_version: SpirvVersion::SPIRV1_3 },
    };
    let (source, options) = (ShaderSource::from(source), CompilerOptions { target, ..Default::default() });
    ShaderInput::new(&source, ShaderStage::Compute, &options, None, None)
        .and_then(|input| compiler.create_shader(input)?.compile())
        .map_err(|error| error.to_string())
}
