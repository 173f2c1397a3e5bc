use std::io::{Cursor, Seek, Write};
use std::path::Path;

use bytes::Bytes;
use latite_io::output;
use latite_runtime::{Device, Program, ProgramFile};
use latite_shaders::Blob;

use crate::{Error, Event, Observer, Result};

/// A compiled program. Its weights are packed one at a time as it is written, so they are never all in memory twice.
pub struct Lowered {
    pub(crate) program: latite_schema::Program,
    pub(crate) device_blobs: Vec<Blob>,
    pub(crate) host_blobs: Vec<Bytes>,
    pub(crate) observer: Option<Observer>,
}

impl Lowered {
    /// Everything but the weights.
    pub fn program(&self) -> &latite_schema::Program {
        &self.program
    }

    /// Writes a `.ltp` file, whole or not at all, and gives its length.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<u64> {
        output::write_atomically(path.as_ref(), |file| self.write(file).map_err(Error::into_io))
            .map_err(Error::from_write)
    }

    /// The contents of a `.ltp` file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write(Cursor::new(&mut bytes))?;
        Ok(bytes)
    }

    /// Puts the program on a device, with no file between.
    pub fn load(&self, device: &Device) -> Result<Program> {
        Ok(Program::new(device, ProgramFile::from_bytes(self.to_bytes()?)?)?)
    }

    fn write(&self, out: impl Write + Seek) -> Result<()> {
        let (mut done, total) = (0, self.program.blobs.iter().sum());
        latite_schema::write(&self.program, out, |index| {
            let index = index as usize;
            if let Some(observer) = &self.observer {
                observer(Event::Progress { stage: "packing weights", done, total });
            }
            done += self.program.blobs[index];
            match self.device_blobs.get(index) {
                Some(blob) => Ok(blob.produce().map_err(latite_shaders::Error::from)?),
                None => Ok(self.host_blobs[index - self.device_blobs.len()].clone()),
            }
        })
    }
}

/// Writes `program` with the weights of `file`, whole or not at all. `program` is the file's own, or a tuned one.
pub fn save_program(program: &latite_schema::Program, file: &ProgramFile, path: &Path) -> Result<u64> {
    output::write_program(path, program, file).map_err(Error::from_write)
}
