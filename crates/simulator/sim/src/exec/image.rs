//! Image instructions. Each texel that one may need is a tap: an operation finds its address, an
//! ordinary access fetches it, and a third adds it to the result.

use wb_amdgpu_isa::{Image, ImageAction, Packing};

use super::control::handlers;
use super::texture::{Sampler, Texture};
use super::{Context, Cursor, Detail, Exit, Op, OperandWord, access};
use crate::registers::{Registers, lanes_of};
use crate::semantics::float::F16;
use crate::{Fault, FaultKind};

/// Coordinates are rounded to this fraction of a texel.
const STEPS_PER_TEXEL: i64 = 256;

#[derive(Clone)]
pub struct Request {
    pub image: Image,
    /// The first registers of the descriptors.
    pub texture: OperandWord,
    pub sampler: Option<OperandWord>,
    pub addresses: Vec<OperandWord>,
    /// The registers to store, or to fill.
    pub data: OperandWord,
    pub workspace: Workspace,
}

/// The temporaries through which the operations of one instruction work.
#[derive(Clone, Copy)]
pub struct Workspace {
    /// The bytes of a texel, or zero if the current tap is not needed.
    pub size: OperandWord,
    /// Two rows, which are zero where the tap lies outside the image.
    pub address: OperandWord,
    pub weight: OperandWord,
    /// Four rows each.
    pub texel: OperandWord,
    pub sum: OperandWord,
}

/// One instruction, with its descriptors read.
struct Work<'a> {
    request: &'a Request,
    texture: Texture,
    sampler: Option<Sampler>,
    /// A bit for each axis along which this is the further of two texels.
    tap: usize,
}

fn words<const N: usize>(registers: &Registers, first: OperandWord, lane: usize) -> [u32; N] {
    std::array::from_fn(|word| registers.lane(first.plus(word), lane))
}

fn set_words(registers: &mut Registers, first: OperandWord, lane: usize, values: &[u32]) {
    for (word, &value) in values.iter().enumerate() {
        registers.set_lane(first.plus(word), lane, value);
    }
}

impl<'a> Work<'a> {
    fn of(registers: &Registers, op: &'a Op, context: &Context<'_>) -> Result<Work<'a>, String> {
        let Detail::Image(request) = &op.detail else {
            unreachable!("an image operation is made with its request")
        };
        Ok(Work {
            request,
            texture: Texture::decode(
                context.dispatch.arch(),
                words(registers, request.texture, 0),
            )?,
            sampler: request.sampler.map(|first| Sampler(words(registers, first, 0))),
            tap: op.immediate as usize,
        })
    }

    /// How many axes take two texels.
    fn filtered_axes(&self) -> usize {
        let is_linear = self.sampler.as_ref().is_some_and(Sampler::is_linear);
        match self.request.image.action {
            ImageAction::Gather => 2,
            _ if is_linear && !self.texture.format.is_integer() => self.texture.shape.axes.into(),
            _ => 0,
        }
    }

    /// A lane's x, y, and z or layer, widened to 32 bits.
    fn coordinates(&self, registers: &Registers, lane: usize) -> [Option<u32>; 3] {
        let Request { image, addresses, .. } = self.request;
        let given = image.shape.unwrap_or(self.texture.shape);
        let own = self.texture.shape;
        let first = image.derivative_registers(given);
        let word =
            |index: u8| Some(registers.lane(*addresses.get(usize::from(first + index))?, lane));
        let nth = |index: u8| {
            if image.coordinates == Packing::Single {
                return word(index);
            }
            let half = (word(index / 2)? >> (index % 2 * 16)) as u16;
            let is_float = self.sampler.is_some();
            Some(if is_float { (F16::from_bits(half).0 as f32).to_bits() } else { half.into() })
        };
        let third = if given.has_layers {
            nth(given.axes)
        } else if given.axes == 3 {
            nth(2)
        } else {
            None
        };
        [
            nth(0),
            if given.axes > 1 && own.axes > 1 { nth(1) } else { None },
            if own.has_layers || own.axes == 3 { third } else { None },
        ]
    }

    /// Along one axis: the tap's texel, and its share of the result.
    fn along(&self, axis: usize, coordinate: u32) -> (i64, f32) {
        let Some(sampler) = &self.sampler else { return (coordinate.into(), 1.0) };
        let value = f64::from(f32::from_bits(coordinate));
        let size = self.texture.size[axis];
        if axis == 2 && self.texture.shape.has_layers {
            return ((value.round_ties_even() as i64).clamp(0, i64::from(size) - 1), 1.0);
        }
        let is_unnormalised = self.request.image.unnormalised || sampler.is_unnormalised();
        let texels = if is_unnormalised { value } else { value * f64::from(size) };
        let steps = (texels.clamp(-1e15, 1e15) * STEPS_PER_TEXEL as f64).round() as i64;
        if axis >= self.filtered_axes() {
            return (sampler.fold(axis, steps.div_euclid(STEPS_PER_TEXEL), size), 1.0);
        }
        let from_centre = steps - STEPS_PER_TEXEL / 2;
        let nearer = from_centre.div_euclid(STEPS_PER_TEXEL);
        let fraction = from_centre.rem_euclid(STEPS_PER_TEXEL) as f32 / STEPS_PER_TEXEL as f32;
        if self.tap >> axis & 1 == 0 {
            (sampler.fold(axis, nearer, size), 1.0 - fraction)
        } else {
            (sampler.fold(axis, nearer + 1, size), fraction)
        }
    }

    fn locate(&self, registers: &mut Registers) {
        let workspace = self.request.workspace;
        let is_needed = self.tap >> self.filtered_axes() == 0;
        registers.set(workspace.size, if is_needed { self.texture.format.bytes() } else { 0 });
        if !is_needed {
            return;
        }
        for lane in lanes_of(registers.exec()) {
            let coordinates = self.coordinates(registers, lane);
            let axes = [0, 1, 2]
                .map(|axis| coordinates[axis].map_or((0, 1.0), |value| self.along(axis, value)));
            let address = self.texture.address_of(axes.map(|(index, _)| index)).unwrap_or(0);
            let weight: f32 = axes.iter().map(|(_, share)| share).product();
            set_words(
                registers,
                workspace.address,
                lane,
                &[address as u32, (address >> 32) as u32],
            );
            registers.set_lane(workspace.weight, lane, weight.to_bits());
            if self.request.image.action == ImageAction::Store {
                let texel = self.texture.pack(self.given(registers, lane));
                set_words(registers, workspace.texel, lane, &texel);
            }
        }
    }

    fn wanted_components(&self) -> impl Iterator<Item = usize> {
        lanes_of(self.request.image.components.into())
    }

    /// The four components that a lane stores.
    fn given(&self, registers: &Registers, lane: usize) -> [u32; 4] {
        let (Request { image, data, .. }, mut given) = (self.request, [0; 4]);
        for (index, component) in self.wanted_components().enumerate() {
            given[component] = if image.has_halves {
                let half = registers.lane(data.plus(index / 2), lane) >> (index % 2 * 16);
                self.texture.format.widen_half(half as u16)
            } else {
                registers.lane(data.plus(index), lane)
            };
        }
        given
    }

    fn add_tap(&self, registers: &mut Registers) {
        let workspace = self.request.workspace;
        let texture = &self.texture;
        for lane in lanes_of(registers.exec()) {
            let stored = match &self.sampler {
                Some(sampler) if words(registers, workspace.address, lane) == [0, 0] => {
                    sampler.border(texture.format)
                }
                _ => texture.unpack(words(registers, workspace.texel, lane)),
            };
            let mut sum: [u32; 4] =
                if self.tap == 0 { [0; 4] } else { words(registers, workspace.sum, lane) };
            let weight = f32::from_bits(registers.lane(workspace.weight, lane));
            if self.request.image.action == ImageAction::Gather {
                // The results go round from the lower left texel.
                let component = self.wanted_components().next().unwrap_or(0);
                sum[[3, 2, 0, 1][self.tap & 3]] = texture.select(stored, component);
            } else if self.filtered_axes() == 0 {
                sum = stored;
            } else if weight != 0.0 {
                for (sum, value) in sum.iter_mut().zip(stored) {
                    *sum = f32::from_bits(value).mul_add(weight, f32::from_bits(*sum)).to_bits();
                }
            }
            set_words(registers, workspace.sum, lane, &sum);
        }
    }

    fn deliver(&self, registers: &mut Registers) {
        let (Request { image, data, workspace, .. }, texture) = (self.request, &self.texture);
        let [width, height, depth] = texture.size;
        let second = if texture.shape.axes == 1 { depth } else { height };
        for lane in lanes_of(registers.exec()) {
            let sum = words(registers, workspace.sum, lane);
            let components = self.wanted_components();
            let mut values: Vec<u32> = match image.action {
                ImageAction::Gather => sum.into(),
                ImageAction::Size => components.map(|it| [width, second, depth, 1][it]).collect(),
                _ => components.map(|it| texture.select(sum, it)).collect(),
            };
            if image.has_halves {
                let half = |&value: &u32| match texture.format.is_integer() {
                    true => value & 0xffff,
                    false => F16(f32::from_bits(value).into()).to_bits().into(),
                };
                let pair = |pair: &[u32]| half(&pair[0]) | pair.get(1).map_or(0, half) << 16;
                values = values.chunks(2).map(pair).collect();
            }
            set_words(registers, *data, lane, &values);
        }
    }
}

#[inline(never)]
fn carry_out<'a>(
    registers: &mut Registers,
    op: &'a Op,
    context: &Context<'_>,
    step: fn(&Work<'a>, &mut Registers),
) -> Result<(), Box<Fault>> {
    if registers.exec() == 0 {
        return Ok(());
    }
    let work = Work::of(registers, op, context).map_err(|what| Fault {
        kind: FaultKind::Unimplemented,
        pc: op.pc,
        lanes: registers.exec(),
        address: None,
        problem: wb_target::Problem::NotSimulated(what.to_string()),
    })?;
    step(&work, registers);
    Ok(())
}

handlers! {
    /// The immediate numbers the tap, here and in the next.
    pub fn locate(registers, op, context) {
        match carry_out(registers, &op, context, Work::locate) {
            Ok(()) => op.proceed(registers, context),
            Err(fault) => op.fault(context, fault),
        }
    }

    /// Its first source is [`Workspace::size`].
    pub fn add_tap(registers, op, context) {
        if registers.get(op.sources[0]) == 0 {
            return op.proceed(registers, context);
        }
        match carry_out(registers, &op, context, Work::add_tap) {
            Ok(()) => op.proceed(registers, context),
            Err(fault) => op.fault(context, fault),
        }
    }

    pub fn access_texels(registers, op, context) {
        if registers.get(op.sources[2]) == 0 {
            op.proceed(registers, context)
        } else {
            access::by_lanes(registers, op, context)
        }
    }

    pub fn deliver(registers, op, context) {
        match carry_out(registers, &op, context, Work::deliver) {
            Ok(()) => op.proceed(registers, context),
            Err(fault) => op.fault(context, fault),
        }
    }
}
