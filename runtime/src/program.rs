//! A program loaded on a device.

use std::fmt;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex};

use latite_ir::Input;
use latite_schema::{Dispatch, Feature, Pool, ProgramFile, Segment, Specialization, Variant};

use crate::partition::Prepared;
use crate::pipelines::Pipelines;
use crate::session::CpuWork;
use crate::textures::WeightTextures;
use crate::vulkan::{Buffer, Gpu, Purpose};
use crate::{Device, Error, Result, Session, copy, lock};

/// What a method takes and gives. Extents may be expressions over the inputs' sizes.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Signature {
    pub name: String,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Input>,
}

impl Signature {
    /// Puts named inputs in the order that a run takes them.
    pub fn arrange<N: AsRef<str>, T>(&self, named: impl IntoIterator<Item = (N, T)>) -> Result<Vec<T>> {
        let mut places: Vec<Option<T>> = self.inputs.iter().map(|_| None).collect();
        for (name, item) in named {
            let (name, names) = (name.as_ref(), self.inputs.iter().map(|input| &input.name));
            let place =
                names.clone().position(|known| known == name).ok_or_else(|| Error::unknown("input", name, names))?;
            if places[place].replace(item).is_some() {
                return Err(Error::Input(format!("input `{name}` is given twice")));
            }
        }
        let missing = |input: &Input| Error::Input(format!("input `{}` ({}) is missing", input.name, input.ty));
        places.into_iter().zip(&self.inputs).map(|(item, input)| item.ok_or_else(|| missing(input))).collect()
    }
}

/// A segment, made ready for this device.
#[allow(clippy::large_enum_variant, reason = "without the CPU kernels, all work is on Vulkan")]
pub(crate) enum Work {
    Vulkan(Prepared),
    Cpu(CpuWork),
}

pub(crate) struct Loaded {
    pub gpu: Arc<Gpu>,
    pub file: ProgramFile,
    pub signatures: Vec<Signature>,
    /// By method, specialization and segment.
    pub work: Vec<Vec<Vec<Work>>>,
    /// `None` for the mutable ones, which belong to sessions.
    pub pools: Vec<Option<Arc<Buffer>>>,
    pub textures: WeightTextures,
    pub pipelines: Mutex<Pipelines>,
    warnings: Mutex<Vec<String>>,
}

impl Loaded {
    /// Goes to standard error too, since few callers ask.
    pub fn warn(&self, warning: &str) {
        let warning = warning.replace(char::is_control, " ");
        drop(writeln!(std::io::stderr(), "latite: {warning}"));
        lock(&self.warnings).push(warning);
    }

    /// One that grows with use starts empty.
    pub fn create_pool(&self, pool: &Pool) -> Result<Arc<Buffer>> {
        let purpose = if pool.mutable { Purpose::Device } else { Purpose::Weights };
        let mut buffer = Buffer::new(&self.gpu, if pool.rows == 0 { pool.bytes } else { 0 }, purpose)?;
        match buffer.is_mapped() {
            true => copy::fill(&mut buffer, &self.contents(pool), || self.file.release_pages())?,
            false => self.fill_pool(pool, &buffer)?,
        }
        Ok(buffer.into())
    }

    /// The file's pages go as they are copied, so that the contents are never in memory twice.
    pub fn fill_pool(&self, pool: &Pool, buffer: &Buffer) -> Result<()> {
        copy::upload_in_batches(buffer, &self.contents(pool), copy::Rest::Zeroed, || self.file.release_pages())
    }

    /// In ascending order.
    fn contents(&self, pool: &Pool) -> Vec<(u64, impl AsRef<[u8]> + use<>)> {
        let mut blobs: Vec<_> = pool.contents.iter().map(|&(offset, blob)| (offset, self.file.blob(blob))).collect();
        blobs.sort_unstable_by_key(|&(offset, _)| offset);
        blobs
    }
}

/// A program with its weights on a device. Clones share it, and so do its sessions, on any threads.
#[derive(Clone)]
pub struct Program(pub(crate) Arc<Loaded>);

/// Whether some kernel has nothing without subgroups that serves at every size.
fn depends_on_subgroups(program: &latite_schema::Program) -> bool {
    let uses = |it: &Dispatch| program.shaders[it.shader as usize].requires.features.contains(&Feature::Subgroups);
    let does_without = |variant: &Variant| variant.when.is_empty() && !variant.dispatches.iter().any(uses);
    program
        .partitions()
        .flat_map(|partition| &partition.kernels)
        .any(|kernel| !kernel.variants.iter().any(does_without))
}

impl Program {
    /// Maps, verifies and uploads a file. For bytes or a part of a file, see [`ProgramFile`] and [`Program::new`].
    pub fn load(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
        Self::new(device, ProgramFile::open(path)?)
    }

    /// Uploads the weights, unless the device lacks something that the program needs. Shaders are compiled later, by
    /// the first run that chooses them.
    pub fn new(device: &Device, file: ProgramFile) -> Result<Self> {
        let program = file.program();
        let last_resort = depends_on_subgroups(program);
        let lacks: Vec<_> = program.shaders.iter().map(|it| device.gpu.physical.missing(it, last_resort)).collect();
        let prepare_all = |specialization: &Specialization| -> Result<Vec<Work>> {
            let prepare = |segment: &Segment| match segment {
                Segment::Vulkan(partition) => {
                    Prepared::new(device.info(), program, &lacks, specialization, partition).map(Work::Vulkan)
                }
                Segment::Cpu(segment) => CpuWork::new(specialization, segment).map(Work::Cpu),
            };
            specialization.segments.iter().map(prepare).collect()
        };
        let work = program.methods.iter().map(|method| method.plans.iter().map(prepare_all).collect());
        let signatures = program.methods.iter().map(|method| Signature {
            name: method.name.clone(),
            inputs: method.inputs.clone(),
            outputs: method.outputs.clone(),
        });
        let mut loaded = Loaded {
            gpu: device.gpu.clone(),
            file: file.clone(),
            signatures: signatures.collect(),
            work: work.collect::<Result<_>>()?,
            pools: Vec::new(),
            textures: WeightTextures::upload(&device.gpu, &file)?,
            pipelines: Mutex::default(),
            warnings: Mutex::default(),
        };
        for pool in &program.pools {
            let shared = (!pool.mutable).then(|| loaded.create_pool(pool)).transpose()?;
            loaded.pools.push(shared);
        }
        Ok(Self(loaded.into()))
    }

    /// One for each method. A new session runs the first.
    pub fn signatures(&self) -> &[Signature] {
        &self.0.signatures
    }

    pub fn file(&self) -> &ProgramFile {
        &self.0.file
    }

    /// The contents of a file that travels with the program, such as a tokenizer.
    pub fn attachment(&self, name: &str) -> Option<&[u8]> {
        self.0.file.attachment(name)
    }

    /// The name of each attachment.
    pub fn attachments(&self) -> impl Iterator<Item = &str> {
        self.0.file.program().attachments.iter().map(|attachment| attachment.name.as_str())
    }

    /// What runs have had to work around so far, such as a kernel variant that the driver refused to compile.
    pub fn warnings(&self) -> Vec<String> {
        lock(&self.0.warnings).clone()
    }

    pub fn device(&self) -> Device {
        Device { gpu: self.0.gpu.clone() }
    }

    /// A session, with its own copy of the initial state.
    pub fn session(&self) -> Result<Session> {
        Session::new(self.clone())
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Program({:?} on {:?})", self.file(), self.device())
    }
}
