//! Operands of the image instructions that HIP and OpenCL use.

use super::Decoder;
use crate::format::Field;
use crate::{Encoding, Generation, Image, ImageAction, ImageShape, Packing, Role, Value};

impl Decoder {
    /// Leaves any other instruction without operands.
    pub(super) fn image(&mut self) -> Option<()> {
        let (action, has_level) = match self.opcode.name {
            "image_load" => (ImageAction::Load, false),
            "image_load_mip" => (ImageAction::Load, true),
            "image_store" => (ImageAction::Store, false),
            "image_store_mip" => (ImageAction::Store, true),
            "image_sample" | "image_sample_lz" | "image_sample_d" | "image_sample_d_g16" => {
                (ImageAction::Sample, false)
            }
            "image_sample_l" => (ImageAction::Sample, true),
            "image_gather4" | "image_gather4_lz" => (ImageAction::Gather, false),
            "image_get_resinfo" => (ImageAction::Size, true),
            _ => return Some(()),
        };
        let is_gfx9 = self.arch.generation() == Generation::Gfx9;
        let shape = ImageShape::from_code(self.get(Field::Dim));
        let is_for_graphics =
            [Field::R128, Field::Tfe, Field::Lwe].into_iter().any(|it| self.flag(it));
        if is_for_graphics {
            return Some(());
        }
        let Some(shape) = shape else { return Some(()) };
        let has_short_addresses = self.flag(Field::A16);
        let image = Image {
            action,
            components: self.get(Field::Dmask) as u8,
            shape: (!is_gfx9).then_some(shape),
            derivatives: match self.opcode.name {
                "image_sample_d" if !(is_gfx9 && has_short_addresses) => Some(Packing::Single),
                "image_sample_d" | "image_sample_d_g16" => Some(Packing::Paired),
                _ => None,
            },
            coordinates: if has_short_addresses { Packing::Paired } else { Packing::Single },
            is_array: self.flag(Field::Da),
            unnormalised: self.flag(Field::Unorm),
            has_halves: self.flag(Field::D16),
        };
        self.modifiers.image = Some(image);
        self.cache_policy();

        let values = match action {
            ImageAction::Gather => 4,
            _ => image.components.count_ones().max(1) as u8,
        };
        let role = if action == ImageAction::Store { Role::Data(0) } else { Role::Destination };
        let dwords = if image.has_halves { values.div_ceil(2) } else { values };
        self.push(role, Value::Vector(self.get(Field::Vdata) as u8), dwords);
        let coordinates = shape.axes + u8::from(shape.has_layers) + u8::from(has_level);
        self.push_image_addresses(match action {
            ImageAction::Size => 1,
            // The encoding does not say how many there are, so this is the fewest.
            _ if is_gfx9 => 1 + u8::from(image.derivatives.is_some()),
            _ => image.derivative_registers(shape) + image.coordinates.registers(coordinates),
        });
        let descriptor = self.source(self.get(Field::Srsrc) * 4)?;
        self.push(Role::Base, descriptor, 8);
        if matches!(action, ImageAction::Sample | ImageAction::Gather) {
            let sampler = self.source(self.get(Field::Ssamp) * 4)?;
            self.push(Role::Sampler, sampler, 4);
        }
        Some(())
    }

    /// The encoding names some of the registers, and the rest follow the last of those.
    fn push_image_addresses(&mut self, count: u8) {
        let later_bytes = (self.bits >> 64).to_le_bytes();
        let mut named = vec![self.get(Field::Vaddr) as u8];
        if self.arch.generation() < Generation::Gfx12 {
            named.extend(&later_bytes[..4 * self.get(Field::ExtraDwords) as usize]);
        } else {
            named.extend(&later_bytes[1..4]);
            if self.format.encoding == Encoding::Image {
                named.push(self.get(Field::Vaddr4) as u8);
            }
        }
        named.truncate(count.into());
        let last = named.len() - 1;
        for (index, register) in named.into_iter().enumerate() {
            let dwords = if index == last { count - last as u8 } else { 1 };
            self.push(Role::Address, Value::Vector(register), dwords);
        }
    }
}
