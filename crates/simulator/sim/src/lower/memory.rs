//! Memory instructions of every kind. What they do is read from the words of their names.

use wb_amdgpu_isa::{Encoding, Instruction, Role, Value};

use super::builder::{Builder, LANE, M0, Pair, constant, narrow};
use super::scalar::{REAL_TIME_TICK, SHADER_TICK};
use super::{mode, watched};
use crate::check;
use crate::exec::access::{self, Access, Kind, Space};
use crate::exec::atomic::Atomic;
use crate::exec::buffer::Addressing;
use crate::exec::lanewise::{Type, plain, scalar};
use crate::exec::repack::{Transposition, repack};
use crate::exec::{self, Detail, Handler, Op, OperandWord, control, formatted, transfer};
use crate::registers::EXEC;
use crate::semantics::integer::step;

/// A mnemonic, split at its underscores.
struct Words<'a>(Vec<&'a str>);

impl Words<'_> {
    fn has(&self, any: &[&str]) -> bool {
        self.0.iter().any(|word| any.contains(word))
    }

    fn has_prefix(&self, any: &[&str]) -> bool {
        self.0.iter().any(|word| any.iter().any(|prefix| word.starts_with(prefix)))
    }

    /// The size of a load or store of less than a dword.
    fn narrow_bytes(&self) -> Option<u8> {
        if self.has(&["ubyte", "sbyte", "byte", "u8", "i8", "b8"]) {
            return Some(1);
        }
        self.has(&["ushort", "sshort", "short", "u16", "i16", "b16"]).then_some(2)
    }

    fn atomic(&self) -> Option<Atomic> {
        let is_float = self.has(&["f32", "f64"]);
        let is_signed = self.has(&["i32", "i64"]);
        let operation = self
            .0
            .iter()
            .copied()
            .find(|word| !["s", "ds", "flat", "global", "buffer", "atomic"].contains(word))?;
        Some(match operation {
            "swap" | "storexchg" => Atomic::Swap,
            _ if operation.starts_with("wrxchg") => Atomic::Swap,
            "cmpswap" | "cmpst" | "cmpstore" if !is_float => Atomic::CompareSwap,
            "cmpswap" | "cmpst" | "cmpstore" | "fcmpswap" => Atomic::FloatCompareSwap,
            "add" if is_float => Atomic::FloatAdd,
            "add" => Atomic::Add,
            "pk" if self.has(&["f16"]) => Atomic::PackedHalfAdd,
            "pk" => Atomic::PackedBfloatAdd,
            "sub" if !self.has(&["clamp"]) => Atomic::Subtract,
            "sub" | "csub" => Atomic::SubtractClamped,
            "cond" => Atomic::SubtractIfEnough,
            "rsub" => Atomic::ReverseSubtract,
            "wrap" => Atomic::SubtractOrWrap,
            "inc" => Atomic::Increment,
            "dec" => Atomic::Decrement,
            "min" | "fmin" if is_float || operation == "fmin" => Atomic::FloatMin,
            "max" | "fmax" if is_float || operation == "fmax" => Atomic::FloatMax,
            "min" | "smin" if is_signed || operation == "smin" => Atomic::SignedMin,
            "max" | "smax" if is_signed || operation == "smax" => Atomic::SignedMax,
            "min" | "umin" => Atomic::UnsignedMin,
            "max" | "umax" => Atomic::UnsignedMax,
            "and" => Atomic::And,
            "or" => Atomic::Or,
            "xor" => Atomic::Xor,
            "mskor" => Atomic::MaskOr,
            _ => return None,
        })
    }
}

/// The sources and the immediate that make up an address; see [`access`].
#[derive(Clone, Copy)]
struct Location {
    space: Space,
    vector: Pair,
    scalar: Pair,
    offset: i64,
    is_scalar_access: bool,
    is_coherent: bool,
}

/// The first registers of what an access writes to memory, and of what it returns.
#[derive(Clone, Copy)]
struct Data {
    first: OperandWord,
    second: OperandWord,
    result: OperandWord,
}

impl Data {
    const NONE: Data =
        Data { first: OperandWord::ZERO, second: OperandWord::ZERO, result: OperandWord::DISCARD };
}

impl Builder {
    pub fn memory(&mut self, instruction: &Instruction) -> Option<()> {
        let words = Words(instruction.name.split('_').collect());
        let before = self.ops.len();
        if words.has(&["nop", "prefetch", "probe"]) || instruction.name == "ds_gws_init" {
            return Some(());
        }
        if words.has(&["format"]) && (words.has(&["d16", "tbuffer"]) || instruction.modifiers.lds) {
            return None;
        }
        if words.has(&["block", "gs", "bvh", "ordered", "sema"]) || instruction.modifiers.tfe {
            return None;
        }
        if words.has_prefix(&["inv", "wb", "discard"]) {
            const DEVICE_SCOPE: u8 = 2;
            let is_for_group = instruction.name == "buffer_gl0_inv"
                || instruction.name.starts_with("global_")
                    && instruction.modifiers.scope < DEVICE_SCOPE;
            // Every `__syncthreads` has one for the group, which publishes nothing further.
            let handler: Handler = if self.is_observed_for(watched::CHECKS) && !is_for_group {
                check::note_fence
            } else {
                control::memory_fence
            };
            self.push(Op::new(handler));
        } else if words.has(&["memtime", "memrealtime"]) {
            let tick = if words.has(&["memtime"]) { SHADER_TICK } else { REAL_TIME_TICK };
            self.read_clock(&self.target(instruction.destination()?)?, tick);
        } else if words.has(&["swizzle", "permute", "bpermute"]) {
            self.permute_through_local(instruction)?;
        } else if instruction.name == "ds_gws_barrier" && self.is_observed_for(watched::REPLAY) {
            // Only the attempt that got past it was recorded.
        } else if instruction.name == "ds_gws_barrier" {
            let others = self.source(instruction.operands.first()?, Type::U32)?;
            self.push(
                Op::new(control::global_barrier)
                    .reading(&others)
                    .with_immediate(instruction.modifiers.offset as u64),
            );
        } else if instruction.modifiers.gds {
            return None;
        } else {
            self.data_access(instruction, &words)?;
        }
        if self.ops[before..]
            .iter()
            .any(|op| matches!(op.detail, Detail::Access(access) if self.is_watched(access)))
        {
            self.push(Op::new(control::stop_if_watched).with_role(exec::Role::StopIfWatched));
        }
        Some(())
    }

    pub fn is_watched(&self, access: Access) -> bool {
        ((u8::from(access.reads()) * watched::READS)
            | (u8::from(access.writes()) * watched::WRITES))
            & self.variant.watched
            != 0
    }

    fn operand_or_zero(&mut self, instruction: &Instruction, role: Role) -> Option<Pair> {
        let Some(operand) = instruction.operand(role) else { return Some(constant(0)) };
        self.source(operand, if operand.dwords >= 2 { Type::U64 } else { Type::U32 })
    }

    fn location(&mut self, instruction: &Instruction, words: &Words<'_>) -> Option<Location> {
        let modifiers = &instruction.modifiers;
        let mut vector = self.operand_or_zero(instruction, Role::Address)?;
        let mut scalar = self.operand_or_zero(instruction, Role::Base)?;
        let scalar_offset = self.operand_or_zero(instruction, Role::ScalarOffset)?[0];
        let space = match instruction.encoding {
            Encoding::Smem if words.has(&["scratch"]) => return None,
            Encoding::Smem if words.has(&["buffer"]) => {
                vector = narrow(scalar_offset);
                scalar[1] = OperandWord::ZERO;
                Space::Buffer(Addressing { indexed: false, formatted: false })
            }
            Encoding::Smem => {
                vector = narrow(scalar_offset);
                Space::Global
            }
            Encoding::Mubuf => {
                // The index, if there is one, is in the first register.
                if modifiers.idxen {
                    vector.swap(0, 1);
                }
                scalar[1] = scalar_offset;
                Space::Buffer(Addressing {
                    indexed: modifiers.idxen,
                    formatted: words.has(&["format"]),
                })
            }
            Encoding::Ds => Space::Local,
            Encoding::Global => Space::Global,
            Encoding::Scratch => Space::Private,
            _ => Space::Generic,
        };
        if words.has(&["addtid"]) {
            vector = narrow(self.compute(step::shift_left(), &[OperandWord::constant(2), LANE]));
        }
        if space == Space::Local && words.has(&["addtid", "append", "consume"]) {
            scalar = narrow(self.scalar_field(M0, 0, 16));
        }
        let is_scalar_access =
            instruction.encoding == Encoding::Smem || words.has(&["append", "consume"]);
        let is_coherent = modifiers.scope != 0 || modifiers.scc || modifiers.glc && !modifiers.slc;
        Some(Location {
            space,
            vector,
            scalar,
            offset: modifiers.offset.into(),
            is_scalar_access,
            is_coherent,
        })
    }

    fn access(&mut self, location: Location, kind: Kind, bytes: u8, data: Data) {
        let access = Access {
            space: location.space,
            kind,
            bytes,
            is_scalar: location.is_scalar_access,
            is_coherent: location.is_coherent,
        };
        let is_plain_load =
            location.space == Space::Global && !access.writes() && !self.is_watched(access);
        let handler: Handler = match bytes {
            _ if !location.is_scalar_access => {
                transfer::handler(self.level, access, self.is_watched(access))
            }
            4 if is_plain_load => transfer::scalar_load::<1>,
            8 if is_plain_load => transfer::scalar_load::<2>,
            12 if is_plain_load => transfer::scalar_load::<3>,
            16 if is_plain_load => transfer::scalar_load::<4>,
            32 if is_plain_load => transfer::scalar_load::<8>,
            64 if is_plain_load => transfer::scalar_load::<16>,
            _ => access::by_scalar_unit,
        };
        if !location.is_scalar_access && !matches!(kind, Kind::Atomic(_)) {
            // The fast paths rely on this.
            assert!(
                if access.writes() { data.first } else { data.result }
                    .plus(usize::from(bytes - 1) / 4)
                    .is_row()
            );
        }
        self.push(Self::memory_op(handler, location, access, data).with_role(exec::Role::Access));
    }

    fn memory_op(handler: Handler, location: Location, access: Access, data: Data) -> Op {
        let sources = [location.vector, location.scalar, [data.first, data.second]];
        let op = Op::new(handler).reading(sources.as_flattened()).writing(&[data.result]);
        op.with_immediate(location.offset as u64).with_detail(Detail::Access(access))
    }

    fn data_access(&mut self, instruction: &Instruction, words: &Words<'_>) -> Option<()> {
        let location = self.location(instruction, words)?;
        let register = |role: Role| {
            instruction.operand(role).map(|operand| (self.target_dword(operand, 0), operand.dwords))
        };
        let mut data = Data::NONE;
        let mut dwords = 0;
        for (role, place) in [
            (Role::Data(1), &mut data.second),
            (Role::Data(0), &mut data.first),
            (Role::Destination, &mut data.result),
        ] {
            if let Some((first, width)) = register(role) {
                *place = first?;
                dwords = width;
            }
        }
        let load = Kind::Load { signed: words.has(&["sbyte", "sshort", "i8", "i16"]) };
        if words.has(&["append", "consume"]) {
            return self.count_lanes(
                location,
                if words.has(&["append"]) { Atomic::Add } else { Atomic::Subtract },
                data.result,
            );
        }
        let kind = match words {
            _ if words.has_prefix(&["load", "read"]) => load,
            _ if words.has(&["store"]) || words.has_prefix(&["write"]) => Kind::Store,
            _ => Kind::Atomic(words.atomic()?),
        };
        if instruction.modifiers.lds || words.has(&["lds"]) {
            return (kind == load).then(|| self.load_to_local(location, load, words));
        }
        if words.has(&["tr"]) {
            return self.transposing_load(location, instruction.name, dwords, data.result);
        }
        if words.has(&["format"]) {
            let access = Access {
                space: location.space,
                kind,
                bytes: dwords * 4,
                is_scalar: false,
                is_coherent: false,
            };
            let op = Self::memory_op(formatted::transfer, location, access, data);
            self.push_texture_access(op, access);
            return Some(());
        }
        if instruction.has_two_addresses() {
            let bytes = if words.has(&["b64"]) { 8 } else { 4 };
            let stride = bytes
                * if instruction.name.contains("st64") || words.has(&["stride64"]) {
                    64
                } else {
                    1
                };
            self.two_accesses(location, kind, bytes as u8, stride, data);
            return Some(());
        }
        if words.has(&["src2"]) {
            self.with_local_operand(
                location,
                kind,
                if words.has_prefix(&["b64", "u64", "i64", "f64"]) { 8 } else { 4 },
            );
            return Some(());
        }
        if let Kind::Atomic(atomic) = kind {
            self.atomic(instruction, location, atomic, data);
            return Some(());
        }

        let bytes = words.narrow_bytes().unwrap_or(dwords * 4);
        let high = words.has(&["hi"]);
        if kind == load && words.has(&["d16"]) {
            let loaded = self.temporary_row();
            self.access(location, kind, bytes, Data { result: loaded, ..data });
            self.write_loaded_half(data.result, loaded, if high { 16 } else { 0 });
        } else {
            if high {
                data.first = self.high_half(data.first);
            }
            self.access(location, kind, bytes, data);
        }
        Some(())
    }

    /// Registers with ECC can only be written whole, so the other half is lost.
    fn write_loaded_half(&mut self, target: OperandWord, loaded: OperandWord, low: u32) {
        if self.variant.mode & mode::HAS_ECC == 0 {
            self.insert(target, loaded, low, 16);
        } else if low == 0 {
            self.compute_into(step::pack(), &[loaded, OperandWord::ZERO], target);
        } else {
            self.compute_into(step::pack(), &[OperandWord::ZERO, loaded], target);
        }
    }

    fn atomic(
        &mut self,
        instruction: &Instruction,
        location: Location,
        mut atomic: Atomic,
        mut data: Data,
    ) {
        let mut dwords = instruction.operand(Role::Data(0)).map_or(1, |operand| operand.dwords);
        if atomic == Atomic::FloatAdd
            && dwords == 1
            && location.space != Space::Local
            && self.variant.arch.flushes_atomic_sums()
        {
            atomic = Atomic::FlushingAdd;
        }
        if instruction.name.contains("cmpswap") {
            dwords /= 2;
            data.second = data.first.plus(dwords.into());
        } else if instruction.name.starts_with("ds_cmpst_") {
            std::mem::swap(&mut data.first, &mut data.second);
        }
        let returns_in_place = matches!(instruction.encoding, Encoding::Mubuf | Encoding::Smem);
        if returns_in_place
            && (instruction.modifiers.glc || instruction.modifiers.temporal_hint & 1 != 0)
        {
            data.result = data.first;
        }
        if instruction
            .operand(Role::Data(0))
            .is_some_and(|operand| operand.value == Value::Scalar(wb_amdgpu_isa::scalar::NULL))
        {
            data.first = OperandWord::ZERO;
            data.second = OperandWord::ZERO;
        }
        self.access(location, Kind::Atomic(atomic), dwords * 4, data);
    }

    /// Local memory never faults, so these can be two operations.
    fn two_accesses(
        &mut self,
        mut location: Location,
        kind: Kind,
        bytes: u8,
        stride: i64,
        data: Data,
    ) {
        let dwords = usize::from(bytes / 4);
        if kind != Kind::Store
            && (0..dwords).any(|dword| data.result.plus(dword) == location.vector[0])
        {
            location.vector[0] = self.compute(step::copy(), &[location.vector[0]]);
        }
        let offsets = [location.offset & 0xff, location.offset >> 8];
        self.access(Location { offset: offsets[0] * stride, ..location }, kind, bytes, data);
        let second = Data { first: data.second, result: data.result.plus(dwords), ..data };
        self.access(Location { offset: offsets[1] * stride, ..location }, kind, bytes, second);
    }

    /// The operand is itself in local memory, a signed number of dwords away. That number is the
    /// offset, or if the offset's top bit is set, the top of the address register.
    fn with_local_operand(&mut self, location: Location, kind: Kind, bytes: u8) {
        let own = plain(
            |address: u32, offset: u32| {
                if offset & 0x8000 != 0 { address & 0x1_ffff } else { address }
            },
        );
        let other = plain(|own: u32, address: i32, offset: i32| {
            own.wrapping_add_signed(
                (if offset & 0x8000 != 0 { address } else { offset << 17 } >> 17) * 4,
            )
        });
        let given = [location.vector[0], OperandWord::constant(location.offset as u32)];
        let own = self.compute(own, &given);
        let other = self.compute(other, &[own, given[0], given[1]]);
        let at = |address: OperandWord| Location { vector: narrow(address), offset: 0, ..location };
        let operand = self.temporary_rows(2)[0];
        self.access(
            at(other),
            Kind::Load { signed: false },
            bytes,
            Data { result: operand, ..Data::NONE },
        );
        self.access(at(own), kind, bytes, Data { first: operand, ..Data::NONE });
    }

    /// `ds_append` and `ds_consume`.
    fn count_lanes(
        &mut self,
        location: Location,
        atomic: Atomic,
        result: OperandWord,
    ) -> Option<()> {
        let count = self.compute(
            scalar(|low: u32, high: u32| low.count_ones() + high.count_ones()),
            &self.mask(EXEC),
        );
        let old = self.temporary_scalar();
        self.access(
            location,
            Kind::Atomic(atomic),
            4,
            Data { first: count, result: old, ..Data::NONE },
        );
        self.copy(old, result);
        Some(())
    }

    fn transposing_load(
        &mut self,
        location: Location,
        name: &str,
        dwords: u8,
        result: OperandWord,
    ) -> Option<()> {
        let (group_lanes, element_bits, rows_together) = match name {
            "ds_read_b64_tr_b16" => (16, 16, 1),
            "ds_read_b64_tr_b8" => (16, 8, 1),
            "global_load_tr_b128" if self.is_wave32() => (8, 16, 1),
            "global_load_tr_b64" if self.is_wave32() => (16, 8, 4),
            _ => return None,
        };
        let loaded = [(); 4].map(|()| self.temporary_row())[0];
        self.access(
            location,
            Kind::Load { signed: false },
            4 * dwords,
            Data { result: loaded, ..Data::NONE },
        );
        let shape = Transposition {
            group_lanes,
            element_bits,
            rows_together,
            elements: usize::from(dwords) * 32 / element_bits,
        };
        let op = Op::new(repack).reading(&[loaded]).writing(&[result]);
        self.push_wide(op.with_detail(Detail::Transposition(Box::new(shape))), dwords);
        Some(())
    }

    /// A load whose data goes to consecutive slots of local memory, starting at m0.
    fn load_to_local(&mut self, location: Location, load: Kind, words: &Words<'_>) {
        let wide =
            [("dwordx3", 12), ("dwordx4", 16)].into_iter().find(|(word, _)| words.has(&[word]));
        let bytes = words.narrow_bytes().unwrap_or(wide.map_or(4, |(_, bytes)| bytes));
        let loaded = [(); 4].map(|()| self.temporary_row())[0];
        self.access(location, load, bytes, Data { result: loaded, ..Data::NONE });
        let slot = self.compute(
            step::shift_left(),
            &[OperandWord::constant(if wide.is_some() { 4 } else { 2 }), LANE],
        );
        let base = self.scalar_field(M0, 0, 18);
        let destination = Location {
            space: Space::Local,
            vector: narrow(slot),
            scalar: narrow(base),
            ..location
        };
        self.access(destination, Kind::Store, bytes.max(4), Data { first: loaded, ..Data::NONE });
    }
}
