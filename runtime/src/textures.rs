//! The weights that a program keeps in textures.

use std::collections::HashMap;
use std::sync::Arc;

use latite_schema::{ProgramFile, Slice};

use crate::vulkan::{Barrier, Buffer, Commands, Gpu, Purpose, Texture, TextureShape, Textures, Transfer};
use crate::{Result, copy};

pub(crate) struct WeightTextures {
    by_blob: HashMap<(u32, Slice), Texture>,
    _owner: Textures,
}

impl WeightTextures {
    /// Each must be within the device's limits.
    pub fn upload(gpu: &Arc<Gpu>, file: &ProgramFile) -> Result<Self> {
        let program = file.program();
        let weights = program.texture_weights();
        let shape = |&(blob, slice): &(u32, Slice)| TextureShape::holding(slice, program.blobs[blob as usize]);
        let (owner, textures) = Textures::new(gpu, &weights.iter().map(shape).collect::<Vec<_>>())?;
        for (&(blob, _), &to) in weights.iter().zip(&textures) {
            let contents = file.blob(blob);
            let bytes = contents.len() as u64;
            let mut staging = Buffer::new(gpu, bytes, Purpose::Staging)?;
            copy::bytes(staging.write(0, contents.len()), &contents);
            staging.flush()?;
            file.release_pages();
            Commands::run_once(gpu, |commands| {
                commands.transfer(Transfer::ToTexture { from: staging.at(0), to, bytes });
                commands.barrier(Barrier::AfterUpload);
            })?;
        }
        Ok(Self { by_blob: weights.into_iter().zip(textures).collect(), _owner: owner })
    }

    pub fn get(&self, blob: u32, slice: Slice) -> Texture {
        self.by_blob[&(blob, slice)]
    }
}
