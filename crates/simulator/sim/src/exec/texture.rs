//! What the descriptors of an image and of a sampler say.
//!
//! A program can reach a tiled image only through image instructions, so its texels are simply kept
//! row by row.

use wb_amdgpu_isa::{Arch, Generation, ImageShape};

use super::texel_format::Format;

fn bits(word: u32, low: u32, width: u32) -> u32 {
    word >> low & ((1 << width) - 1)
}

pub struct Texture {
    base: u64,
    pub format: Format,
    /// Its first three components are stored with sRGB's gamma.
    is_srgb: bool,
    pub shape: ImageShape,
    /// Width, height, and depth or layers.
    pub size: [u32; 3],
    /// In texels.
    pitch: u32,
    /// Three bits for each component that the program sees.
    choices: u32,
}

impl Texture {
    /// Fails with the name of what it has that only graphics use.
    pub fn decode(arch: Arch, words: [u32; 5]) -> Result<Texture, String> {
        let generation = arch.generation();
        let kind = words[3] >> 28;
        let shape = kind.checked_sub(8).and_then(ImageShape::from_code);
        let shape = shape.ok_or_else(|| format!("images of type {kind}"))?;
        let last_level = if generation == Generation::Gfx12 {
            bits(words[3], 15, 5)
        } else {
            bits(words[3], 16, 4)
        };
        if last_level != 0 {
            return Err("mipmaps".into());
        }
        let (format, is_srgb) = Self::format_of(generation, words[1])?;
        let split_width = |width: u32| words[1] >> 30 | bits(words[2], 0, width) << 2;
        let [width, height, depth] = match generation {
            Generation::Gfx9 => {
                [bits(words[2], 0, 14), bits(words[2], 14, 14), bits(words[4], 0, 13)]
            }
            Generation::Gfx12 => [split_width(14), bits(words[2], 14, 16), bits(words[4], 0, 14)],
            _ => [split_width(12), bits(words[2], 14, 14), bits(words[4], 0, 13)],
        }
        .map(|last| last + 1);
        let has_depth = shape.has_layers || shape.axes == 3;
        let row_alignment = if generation == Generation::Gfx12 { 128 } else { 256 };
        let pitch = match generation {
            _ if bits(words[3], 20, 5) != 0 => width,
            Generation::Gfx9 => bits(words[4], 13, 16) + 1,
            _ if has_depth || arch == Arch::Gfx1010 => {
                width.next_multiple_of(row_alignment / format.bytes().next_power_of_two())
            }
            Generation::Gfx12 => bits(words[4], 0, 16) + 1,
            _ => bits(words[4], 0, 14) + 1,
        };
        Ok(Texture {
            base: (u64::from(words[0]) | u64::from(words[1] & 0xff) << 32) << 8,
            format,
            is_srgb,
            shape,
            size: [
                width,
                if shape.axes > 1 { height } else { 1 },
                if has_depth { depth } else { 1 },
            ],
            pitch: pitch.max(width),
            choices: bits(words[3], 0, 12),
        })
    }

    fn format_of(generation: Generation, word: u32) -> Result<(Format, bool), String> {
        // The format's code, and those of four bytes with sRGB's gamma and without.
        let (code, srgb, linear) = match generation {
            Generation::Gfx9 => (bits(word, 20, 6) << 4 | bits(word, 26, 4), 10 << 4 | 9, 10 << 4),
            Generation::Gfx10 => (bits(word, 20, 9), 130, 56),
            Generation::Gfx11 => (bits(word, 20, 8), 66, 42),
            Generation::Gfx12 => (bits(word, 17, 8), 66, 42),
        };
        let plain = if code == srgb { linear } else { code };
        let as_in_buffers = match generation {
            Generation::Gfx9 => (plain & 8 == 0).then_some(plain >> 4 << 3 | plain & 7),
            _ => Some(plain),
        };
        let format = as_in_buffers.and_then(|plain| Format::decode(generation, plain));
        format.map(|format| (format, code == srgb)).ok_or_else(|| format!("image format {code}"))
    }

    /// `None` outside the image.
    pub fn address_of(&self, position: [i64; 3]) -> Option<u64> {
        let inside = |axis: usize| {
            u64::try_from(position[axis]).ok().filter(|&it| it < self.size[axis].into())
        };
        let row = inside(2)? * u64::from(self.size[1]) + inside(1)?;
        Some(
            self.base + (row * u64::from(self.pitch) + inside(0)?) * u64::from(self.format.bytes()),
        )
    }

    /// A texel's stored components, as registers hold them.
    pub fn unpack(&self, texel: [u32; 4]) -> [u32; 4] {
        let mut components = [0; 4];
        for (index, component) in components.iter_mut().enumerate().take(self.format.components) {
            let (dword, low) = self.format.position(index);
            *component = self.format.widen(texel[dword] >> low);
            if self.is_srgb && index < 3 {
                let value = f32::from_bits(*component);
                let linear = if value <= 0.04045 {
                    value / 12.92
                } else {
                    ((value + 0.055) / 1.055).powf(2.4)
                };
                *component = linear.to_bits();
            }
        }
        components
    }

    /// One of the four components that the program sees.
    pub fn select(&self, stored: [u32; 4], component: usize) -> u32 {
        self.format.select(self.choices >> (3 * component), |index| stored[index])
    }

    /// The texel that stands for the four components that the program gives.
    pub fn pack(&self, given: [u32; 4]) -> [u32; 4] {
        let mut texel = [0; 4];
        for stored in 0..self.format.components {
            let source = (0..4).find(|index| bits(self.choices, 3 * index, 3) == 4 + stored as u32);
            let (dword, low) = self.format.position(stored);
            texel[dword] |=
                source.map_or(0, |index| self.format.narrow(given[index as usize])) << low;
        }
        texel
    }
}

pub struct Sampler(pub [u32; 4]);

impl Sampler {
    pub fn is_unnormalised(&self) -> bool {
        bits(self.0[0], 15, 1) != 0
    }

    pub fn is_linear(&self) -> bool {
        bits(self.0[2], 20, 1) != 0
    }

    /// Applies an axis's address mode. What stays outside the image is its border.
    pub fn fold(&self, axis: usize, index: i64, size: u32) -> i64 {
        let size = i64::from(size);
        let mirrored = if index < 0 { -1 - index } else { index };
        match bits(self.0[0], 3 * axis as u32, 3) {
            0 => index.rem_euclid(size),
            1 => (mirrored % (2 * size)).min(2 * size - 1 - mirrored % (2 * size)),
            2 => index.clamp(0, size - 1),
            3 => mirrored.min(size - 1),
            4 | 6 => index,
            _ => mirrored,
        }
    }

    /// The border's stored components.
    pub fn border(&self, format: Format) -> [u32; 4] {
        let one = format.select(1, |_| 0);
        match self.0[3] >> 30 {
            1 => [0, 0, 0, one],
            2 => [one; 4],
            _ => [0; 4],
        }
    }
}
