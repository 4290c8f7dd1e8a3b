//! Prints instructions in LLVM's syntax.

use std::fmt::{Display, Formatter, Result};

use crate::{
    Arch, Dpp, DppControl, Encoding, Generation, Half, Image, Instruction, Operand, Packing, Role,
    Sdwa, Select, Special, Value, scalar, symbolic,
};

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let suffix = match (self.modifiers.sdwa, self.modifiers.dpp) {
            (Some(_), _) => "_sdwa",
            (_, Some(_)) if self.size > 8 => "_e64_dpp",
            (_, Some(_)) if self.encoding != Encoding::Vopc => "_dpp",
            (_, Some(_)) => "",
            _ => self.suffix,
        };
        write!(f, "{}{suffix}", self.name)?;
        if let Some(image) = self.modifiers.image {
            return self.print_image(f, image);
        }
        if self.encoding.is_graphics() {
            return f.write_str(" <operands not decoded>");
        }
        for (position, operand) in self.operands.iter().enumerate() {
            if self.name == "s_endpgm" && operand.value == Value::Immediate(0) {
                break;
            }
            f.write_str(if position == 0 { " " } else { ", " })?;
            self.print_operand(f, operand)?;
        }
        match self.encoding {
            Encoding::Ds => self.print_local_modifiers(f)?,
            Encoding::Smem => self.print_cache_policy(f)?,
            Encoding::Flat
            | Encoding::Global
            | Encoding::Scratch
            | Encoding::Mubuf
            | Encoding::Mtbuf => {
                self.print_memory_modifiers(f)?;
            }
            _ => self.print_alu_modifiers(f)?,
        }
        self.dual.as_ref().map_or(Ok(()), |second| write!(f, " :: {second}"))
    }
}

impl Instruction {
    fn print_image(&self, f: &mut Formatter<'_>, image: Image) -> Result {
        let by_role = self.operands.chunk_by(|a, b| a.role == b.role);
        for (position, operands) in by_role.enumerate() {
            f.write_str(if position == 0 { " " } else { ", " })?;
            if let [only] = operands {
                self.print_operand(f, only)?;
                continue;
            }
            for (index, operand) in operands.iter().enumerate() {
                f.write_str(if index == 0 { "[" } else { ", " })?;
                self.print_operand(f, operand)?;
            }
            f.write_str("]")?;
        }
        if image.components != 0 {
            write!(f, " dmask:{:#x}", image.components)?;
        }
        if let Some(shape) = image.shape {
            let layers = if shape.has_layers { "_ARRAY" } else { "" };
            write!(f, " dim:SQ_RSRC_IMG_{}D{layers}", shape.axes)?;
        }
        flag(f, image.unnormalised, "unorm")?;
        self.print_cache_policy(f)?;
        flag(f, image.coordinates == Packing::Paired, "a16")?;
        flag(f, image.is_array, "da")?;
        flag(f, image.has_halves, "d16")
    }
}

fn flag(f: &mut Formatter<'_>, set: bool, name: &str) -> Result {
    if set { write!(f, " {name}") } else { Ok(()) }
}

fn nonzero(f: &mut Formatter<'_>, name: &str, value: i32) -> Result {
    if value != 0 { write!(f, " {name}:{value}") } else { Ok(()) }
}

/// Prints ` name:[a,b,c]` for `count` fields of `width` bits.
fn list(f: &mut Formatter<'_>, name: &str, bits: u32, width: u8, count: u8) -> Result {
    let items: Vec<String> =
        (0..count).map(|item| (bits >> (item * width) & ((1 << width) - 1)).to_string()).collect();
    write!(f, " {name}:[{}]", items.join(","))
}

fn range(f: &mut Formatter<'_>, prefix: &str, first: u8, dwords: u8) -> Result {
    if dwords == 1 {
        write!(f, "{prefix}{first}")
    } else {
        write!(f, "{prefix}[{first}:{}]", u16::from(first) + u16::from(dwords) - 1)
    }
}

fn print_scalar(f: &mut Formatter<'_>, arch: Arch, register: u8, dwords: u8) -> Result {
    let pair = match register & !1 {
        _ if usize::from(register) < arch.sgpr_count() => return range(f, "s", register, dwords),
        scalar::FLAT_SCRATCH => "flat_scratch",
        scalar::XNACK_MASK => "xnack_mask",
        scalar::VCC => "vcc",
        scalar::EXEC => "exec",
        scalar::M0 => return f.write_str(if register == scalar::M0 { "m0" } else { "null" }),
        _ => return range(f, "ttmp", register - scalar::TTMP, dwords),
    };
    write!(f, "{pair}{}", if dwords > 1 { "" } else { ["_lo", "_hi"][usize::from(register & 1)] })
}

fn signed_hex(value: i32) -> String {
    format!("{}{:#x}", if value < 0 { "-" } else { "" }, value.unsigned_abs())
}

impl Instruction {
    fn print_operand(&self, f: &mut Formatter<'_>, operand: &Operand) -> Result {
        if self.encoding == Encoding::Smem && operand.role == Role::ScalarOffset {
            if self.name.contains("prefetch") {
                write!(f, "{}, ", signed_hex(self.modifiers.offset))?;
                return self.print_value(f, operand);
            }
            return self.print_scalar_offset(f, operand);
        }
        let is_constant =
            matches!(operand.value, Value::Integer(_) | Value::Float(_) | Value::Literal(_));
        let (before, after) = match (operand.negate, operand.absolute) {
            _ if operand.sign_extend => ("sext(", ")"),
            (true, true) => ("-|", "|"),
            (true, false) if is_constant => ("neg(", ")"),
            (true, false) => ("-", ""),
            (false, true) => ("|", "|"),
            (false, false) => ("", ""),
        };
        f.write_str(before)?;
        self.print_value(f, operand)?;
        f.write_str(operand.half.map_or("", |half| if half == Half::High { ".h" } else { ".l" }))?;
        f.write_str(after)
    }

    fn print_value(&self, f: &mut Formatter<'_>, operand: &Operand) -> Result {
        match operand.value {
            Value::Scalar(register) => print_scalar(f, self.arch, register, operand.dwords),
            Value::Vector(register) => range(f, "v", register, operand.dwords),
            Value::Accumulation(register) => range(f, "a", register, operand.dwords),
            Value::Integer(value) => write!(f, "{value}"),
            Value::Float(constant) if operand.is_short_integer => {
                const HALVES: [u16; 9] =
                    [0x3800, 0xb800, 0x3c00, 0xbc00, 0x4000, 0xc000, 0x4400, 0xc400, 0x3118];
                write!(f, "{:#x}", HALVES[usize::from(constant.0)])
            }
            Value::Float(constant) if constant.value().abs() >= 0.5 => {
                write!(f, "{:.1}", constant.value())
            }
            Value::Float(_)
                if operand.dwords == 2 && self.encoding != Encoding::Vop3p
                    || self.is_matrix() && self.name.contains("f64") =>
            {
                f.write_str("0.15915494309189532")
            }
            Value::Float(_) => f.write_str("0.15915494"),
            Value::Literal(bits) if self.name == "s_setreg_imm32_b32" && bits <= 64 => {
                write!(f, "{bits}")
            }
            Value::Literal(bits) => write!(f, "{bits:#x}"),
            Value::Immediate(bits) => f.write_str(&symbolic::immediate(self, bits)),
            Value::Special(special) => f.write_str(match special {
                Special::SharedBase => "src_shared_base",
                Special::SharedLimit => "src_shared_limit",
                Special::PrivateBase => "src_private_base",
                Special::PrivateLimit => "src_private_limit",
                Special::PopsExitingWaveId => "src_pops_exiting_wave_id",
                Special::VccIsZero => "src_vccz",
                Special::ExecIsZero => "src_execz",
                Special::Scc => "src_scc",
                Special::LdsDirect => "src_lds_direct",
            }),
            Value::Off => f.write_str("off"),
        }
    }

    fn print_scalar_offset(&self, f: &mut Formatter<'_>, register: &Operand) -> Result {
        let offset = self.modifiers.offset;
        let generation = self.arch.generation();
        let is_null = register.value == Value::Scalar(scalar::NULL);
        if register.value == Value::Off
            || is_null && (offset != 0 || generation == Generation::Gfx12)
        {
            return f.write_str(&signed_hex(offset));
        }
        self.print_value(f, register)?;
        flag(
            f,
            offset != 0 || generation == Generation::Gfx12,
            &format!("offset:{}", signed_hex(offset)),
        )
    }

    fn print_alu_modifiers(&self, f: &mut Formatter<'_>) -> Result {
        let modifiers = &self.modifiers;
        let sources = self.source_count();
        if self.is_matrix() {
            nonzero(f, "cbsz", modifiers.cbsz.into())?;
            nonzero(f, "abid", modifiers.abid.into())?;
            if self.arch.is_gfx94x() && self.name.contains("_f64") && modifiers.blgp != 0 {
                return list(f, "neg", modifiers.blgp.into(), 1, 3);
            }
            return nonzero(f, "blgp", modifiers.blgp.into());
        }
        if self.name.starts_with("v_bitop3") {
            let table = symbolic::small_number(self.truth_table().into());
            flag(f, self.truth_table() != 0, &format!("bitop3:{table}"))?;
        }
        if self.encoding == Encoding::Vop3p && !self.name.starts_with("v_accvgpr") {
            let all = (1 << sources) - 1;
            let usual_high = if self.name.contains("_mix") { 0 } else { all };
            let packed = [
                ("op_sel", modifiers.op_sel, 0),
                ("op_sel_hi", modifiers.op_sel_hi, usual_high),
                ("neg_lo", modifiers.neg_lo, 0),
                ("neg_hi", modifiers.neg_hi, 0),
            ];
            for (name, bits, _) in
                packed.into_iter().filter(|&(_, bits, usual)| bits & all != usual)
            {
                list(f, name, bits.into(), 1, sources)?;
            }
        } else if self.prints_op_sel && modifiers.op_sel != 0 {
            let op_sel = u32::from(modifiers.op_sel);
            let reads_destination = self.name == "v_fmac_f16"
                || self.name.starts_with("v_cvt_scalef32_pk_fp4") && sources == 2;
            let sources =
                sources + u8::from(reads_destination) - u8::from(self.name == "v_cndmask_b16");
            if self.name.starts_with("v_permlane") {
                list(f, "op_sel", op_sel, 1, 2)?;
            } else {
                let count = sources + u8::from(!self.name.starts_with("v_cmpx"));
                list(
                    f,
                    "op_sel",
                    op_sel & ((1 << sources) - 1) | op_sel >> 3 << sources,
                    1,
                    count,
                )?;
            }
        }
        flag(f, modifiers.clamp, "clamp")?;
        if !self.name.starts_with("v_bitop3") {
            f.write_str(["", " mul:2", " mul:4", " div:2"][usize::from(modifiers.omod)])?;
        }
        modifiers.sdwa.map_or(Ok(()), |sdwa| self.print_sdwa(f, sdwa))?;
        modifiers.dpp.map_or(Ok(()), |dpp| self.print_dpp(f, dpp))
    }

    fn print_sdwa(&self, f: &mut Formatter<'_>, sdwa: Sdwa) -> Result {
        let name = |select: Select| match select {
            Select::Byte(index) => format!("BYTE_{index}"),
            Select::Word(index) => format!("WORD_{index}"),
            Select::Dword => "DWORD".to_string(),
        };
        if self.encoding != Encoding::Vopc
            && !self.name.ends_with("p8")
            && !self.name.ends_with("f8")
        {
            let unused = ["PAD", "SEXT", "PRESERVE"][usize::from(sdwa.unused)];
            write!(f, " dst_sel:{} dst_unused:UNUSED_{unused}", name(sdwa.destination))?;
        }
        write!(f, " src0_sel:{}", name(sdwa.sources[0]))?;
        flag(f, self.encoding != Encoding::Vop1, &format!("src1_sel:{}", name(sdwa.sources[1])))
    }

    fn print_dpp(&self, f: &mut Formatter<'_>, dpp: Dpp) -> Result {
        match dpp.control {
            DppControl::Permute8(lanes) => {
                list(f, "dpp8", lanes, 3, 8)?;
                return flag(f, dpp.fetch_inactive, "fi:1");
            }
            DppControl::QuadPermute(lanes) => list(f, "quad_perm", lanes.into(), 2, 4),
            DppControl::RowShiftLeft(amount) => write!(f, " row_shl:{amount}"),
            DppControl::RowShiftRight(amount) => write!(f, " row_shr:{amount}"),
            DppControl::RowRotateRight(amount) => write!(f, " row_ror:{amount}"),
            DppControl::WaveShiftLeft => f.write_str(" wave_shl:1"),
            DppControl::WaveRotateLeft => f.write_str(" wave_rol:1"),
            DppControl::WaveShiftRight => f.write_str(" wave_shr:1"),
            DppControl::WaveRotateRight => f.write_str(" wave_ror:1"),
            DppControl::RowMirror => f.write_str(" row_mirror"),
            DppControl::RowHalfMirror => f.write_str(" row_half_mirror"),
            DppControl::RowBroadcast15 => f.write_str(" row_bcast:15"),
            DppControl::RowBroadcast31 => f.write_str(" row_bcast:31"),
            DppControl::RowShare(lane) if self.arch.has_unified_registers() => {
                write!(f, " row_newbcast:{lane}")
            }
            DppControl::RowShare(lane) => write!(f, " row_share:{lane}"),
            DppControl::RowXor(mask) => write!(f, " row_xmask:{mask}"),
        }?;
        write!(f, " row_mask:{:#x} bank_mask:{:#x}", dpp.row_mask, dpp.bank_mask)?;
        flag(f, dpp.bound_control, "bound_ctrl:1")?;
        flag(f, dpp.fetch_inactive, "fi:1")
    }

    fn print_local_modifiers(&self, f: &mut Formatter<'_>) -> Result {
        let offset = self.modifiers.offset;
        if self.has_two_addresses() {
            nonzero(f, "offset0", offset & 0xff)?;
            nonzero(f, "offset1", offset >> 8)?;
        } else if self.name == "ds_swizzle_b32" && offset != 0 {
            write!(f, " offset:{}", symbolic::swizzle(offset as u32))?;
        } else {
            nonzero(f, "offset", offset)?;
        }
        flag(f, self.modifiers.gds, "gds")
    }

    fn print_memory_modifiers(&self, f: &mut Formatter<'_>) -> Result {
        let modifiers = &self.modifiers;
        if self.name.starts_with("tbuffer") {
            f.write_str(&symbolic::data_format(self.arch, modifiers.data_format))?;
        }
        flag(f, modifiers.idxen, "idxen")?;
        flag(f, modifiers.offen, "offen")?;
        nonzero(f, "offset", modifiers.offset)?;
        self.print_cache_policy(f)?;
        flag(f, modifiers.lds, "lds")?;
        flag(f, modifiers.tfe, "tfe")
    }

    fn print_cache_policy(&self, f: &mut Formatter<'_>) -> Result {
        let modifiers = &self.modifiers;
        let renamed = self.arch.is_gfx94x() && self.encoding != Encoding::Smem;
        flag(f, modifiers.glc, if renamed { "sc0" } else { "glc" })?;
        flag(f, modifiers.slc, if renamed { "nt" } else { "slc" })?;
        flag(f, modifiers.dlc, "dlc")?;
        flag(f, modifiers.scc, if renamed { "sc1" } else { "scc" })?;
        flag(f, modifiers.temporal_hint != 0, &format!("th:{}", symbolic::temporal_hint(self)))?;
        f.write_str(
            ["", " scope:SCOPE_SE", " scope:SCOPE_DEV", " scope:SCOPE_SYS"]
                [usize::from(modifiers.scope)],
        )
    }
}
