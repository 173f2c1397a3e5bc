//! The loader, the instance, and the validation layer's messages.

use std::ffi::{CStr, c_void};
use std::sync::{Mutex, OnceLock};

use ash::{Entry, ext, khr, vk};
use latite_schema::Feature;

use crate::error::While;
use crate::{Error, Options, Result, lock};

const VALIDATION_LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";

type Messages = Mutex<Vec<String>>;

pub(crate) struct Instance {
    pub(super) raw: ash::Instance,
    /// The newest Vulkan version that may be used.
    pub(super) api_version: u32,
    pub(super) entry: Entry,
    messenger: Option<(ext::debug_utils::Instance, vk::DebugUtilsMessengerEXT)>,
    /// Boxed, since the layer holds its address.
    messages: Box<Messages>,
    owned: bool,
}

unsafe extern "system" fn collect(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    messages: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the layer passes valid data, and the address of `Instance::messages`, which outlives the instance.
    let (text, messages) = unsafe { ((*data).message_as_c_str(), &*messages.cast::<Messages>()) };
    lock(messages).push(text.unwrap_or_default().to_string_lossy().into());
    vk::FALSE
}

pub(super) fn lists(extensions: &[vk::ExtensionProperties], name: &CStr) -> bool {
    extensions.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name))
}

impl Instance {
    /// The system's loader. It is never closed: some drivers do not survive being loaded twice.
    pub fn loader() -> Result<Entry> {
        static LOADER: OnceLock<Result<Entry, String>> = OnceLock::new();
        let loaded = LOADER.get_or_init(|| {
            // SAFETY: loading runs the library's initialisers, and the system's Vulkan library is trusted.
            let loaded = unsafe { Entry::load() };
            #[cfg(target_vendor = "apple")]
            // SAFETY: as above.
            let loaded = loaded.or_else(|_| unsafe { Entry::load_from("libMoltenVK.dylib") });
            loaded.map_err(|cause| format!("cannot open the Vulkan loader ({cause}); install it and a driver"))
        });
        loaded.clone().map_err(Error::NoDevice)
    }

    pub fn new(entry: Entry, options: &Options) -> Result<Self> {
        // SAFETY: these queries take no objects.
        let (version, offered) =
            unsafe { (entry.try_enumerate_instance_version(), entry.enumerate_instance_extension_properties(None)) };
        if version.doing("asking for the Vulkan version")?.is_none_or(|version| version < vk::API_VERSION_1_1) {
            return Err(Error::NoDevice("this system has Vulkan 1.0, and latite needs 1.1; update the driver".into()));
        }
        // Only cooperative matrices need more than 1.1. Asking for no more lets the layer check that this is so.
        let matrices = options.allows(Feature::CooperativeMatrix);
        let api_version = if matrices { vk::API_VERSION_1_3 } else { vk::API_VERSION_1_1 };
        let application = vk::ApplicationInfo::default().engine_name(c"latite").api_version(api_version);
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);
        let mut extensions = Vec::new();
        if lists(&offered.doing("listing extensions")?, khr::portability_enumeration::NAME) {
            extensions.push(khr::portability_enumeration::NAME.as_ptr());
            info = info.flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
        }
        let layers = [VALIDATION_LAYER.as_ptr()];
        let checks = [vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION];
        let mut validation = vk::ValidationFeaturesEXT::default().enabled_validation_features(&checks);
        if options.validate {
            extensions.extend([ext::debug_utils::NAME.as_ptr(), ext::validation_features::NAME.as_ptr()]);
            info = info.enabled_layer_names(&layers).push_next(&mut validation);
        }
        // SAFETY: all that `info` points to outlives the call.
        let raw = match unsafe { entry.create_instance(&info.enabled_extension_names(&extensions), None) } {
            Err(vk::Result::ERROR_LAYER_NOT_PRESENT) => {
                return Err(Error::NoDevice(
                    "validation is on, but the Vulkan validation layer is not installed".into(),
                ));
            }
            Err(vk::Result::ERROR_INCOMPATIBLE_DRIVER) => {
                return Err(Error::NoDevice(
                    "no Vulkan driver was found; install the GPU's, or Mesa's lavapipe".into(),
                ));
            }
            created => created.doing("creating an instance")?,
        };
        let mut instance = Self::borrowed(entry, raw, api_version);
        instance.owned = true;
        if options.validate {
            instance.listen()?;
        }
        Ok(instance)
    }

    /// An instance that someone else destroys.
    pub(super) fn borrowed(entry: Entry, raw: ash::Instance, api_version: u32) -> Self {
        Self { raw, api_version, entry, messenger: None, messages: Box::default(), owned: false }
    }

    fn listen(&mut self) -> Result<()> {
        use vk::{DebugUtilsMessageSeverityFlagsEXT as Severity, DebugUtilsMessageTypeFlagsEXT as Kind};
        let info = vk::DebugUtilsMessengerCreateInfoEXT::default()
            .message_severity(Severity::WARNING | Severity::ERROR)
            .message_type(Kind::VALIDATION | Kind::PERFORMANCE)
            .pfn_user_callback(Some(collect))
            .user_data((&raw const *self.messages).cast_mut().cast());
        let functions = ext::debug_utils::Instance::new(&self.entry, &self.raw);
        // SAFETY: the extension is enabled, and the messenger is destroyed before `messages`.
        let messenger = unsafe { functions.create_debug_utils_messenger(&info, None) }.doing("starting validation")?;
        self.messenger = Some((functions, messenger));
        Ok(())
    }

    /// Fails with what the validation layer has said since the last check.
    pub fn check(&self) -> Result<()> {
        if self.messenger.is_none() {
            return Ok(());
        }
        let messages = std::mem::take(&mut *lock(&self.messages));
        if messages.is_empty() { Ok(()) } else { Err(Error::Validation(messages[..messages.len().min(4)].join("\n"))) }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // Messages about destruction, leaks among them, have no caller to go to.
        if let Err(error) = self.check() {
            eprintln!("latite: {error}");
        }
        // SAFETY: the device that owned this instance is gone, and nothing else was made from it.
        unsafe {
            if let Some((functions, messenger)) = &self.messenger {
                functions.destroy_debug_utils_messenger(*messenger, None);
            }
            if self.owned {
                self.raw.destroy_instance(None);
            }
        }
    }
}
