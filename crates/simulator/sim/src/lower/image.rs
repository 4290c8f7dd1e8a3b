//! Image instructions, as a series of taps.

use wb_amdgpu_isa::{Image, ImageAction, Instruction, Role, Value};

use super::builder::Builder;
use crate::exec::access::{Access, Kind, Space};
use crate::exec::image::{self, Request, Workspace};
use crate::exec::{Detail, Handler, Op, OperandWord, control};
use crate::registers::row;

/// Three coordinates, with two derivatives each.
const MOST_ADDRESSES: usize = 9;

impl Builder {
    pub fn image(&mut self, instruction: &Instruction) -> Option<()> {
        let image = instruction.modifiers.image?;
        let request = self.image_request(instruction, image)?;
        let workspace = request.workspace;
        let step = |handler: Handler| {
            Op::new(handler).with_detail(Detail::Image(Box::new(request.clone())))
        };
        let is_store = image.action == ImageAction::Store;
        let access = Access {
            space: Space::Texel,
            kind: if is_store { Kind::Store } else { Kind::Load { signed: false } },
            bytes: 16,
            is_scalar: false,
            is_coherent: false,
        };
        let taps = match image.action {
            ImageAction::Size => 0,
            ImageAction::Load | ImageAction::Store => 1,
            ImageAction::Gather => 4,
            ImageAction::Sample => 1 << image.shape.map_or(3, |shape| shape.axes),
        };
        for tap in 0..taps {
            self.push(step(image::locate).with_immediate(tap));
            let address = workspace.address;
            let texel = workspace.texel;
            let op = Op::new(image::access_texels)
                .reading(&[address, address.plus(1), workspace.size, OperandWord::ZERO, texel])
                .writing(&[if is_store { OperandWord::DISCARD } else { texel }]);
            // The checks do not see it, since only the descriptor says how large it is.
            self.push_texture_access(op.with_detail(Detail::Access(access)), access);
            if !is_store {
                self.push(step(image::add_tap).reading(&[workspace.size]).with_immediate(tap));
            }
        }
        if let Some(destination) = instruction.destination() {
            self.push_wide(step(image::deliver).writing(&[request.data]), destination.dwords);
        }
        if self.is_watched(access) {
            self.push(Op::new(control::stop_if_watched));
        }
        Some(())
    }

    fn image_request(&mut self, instruction: &Instruction, image: Image) -> Option<Request> {
        let mut addresses = Vec::new();
        for operand in instruction.operands.iter().filter(|it| it.role == Role::Address) {
            let Value::Vector(first) = operand.value else { return None };
            let count = if image.shape.is_some() { operand.dwords.into() } else { MOST_ADDRESSES };
            let registers = (first..=u8::MAX).take(count);
            addresses.extend(
                registers.map(|number| OperandWord::row(row::VECTOR + usize::from(number))),
            );
        }
        let first_register = |role: Role| self.target_dword(instruction.operand(role)?, 0);
        let texture = first_register(Role::Base)?;
        let sampler = first_register(Role::Sampler);
        let data = first_register(Role::Destination).or(first_register(Role::Data(0)))?;
        let workspace = Workspace {
            size: self.temporary_scalar(),
            address: self.temporary_rows(2)[0],
            weight: self.temporary_row(),
            texel: [(); 4].map(|()| self.temporary_row())[0],
            sum: [(); 4].map(|()| self.temporary_row())[0],
        };
        Some(Request { image, texture, sampler, addresses, data, workspace })
    }
}
