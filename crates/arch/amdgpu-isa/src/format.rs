//! Where each field lies in each instruction format of each generation.

use crate::Generation;

/// Declares an enum whose variants also have a name in the opcode tables.
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $text:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($variant),* }

        impl $name {
            pub const COUNT: usize = [$($text),*].len();

            pub fn name(self) -> &'static str {
                match self { $($name::$variant => $text),* }
            }

            pub fn from_name(name: &str) -> Option<$name> {
                match name { $($text => Some($name::$variant),)* _ => None }
            }
        }
    };
}

named_enum! {
    /// An instruction format.
    Encoding {
        Sop1 "sop1", Sop2 "sop2", Sopk "sopk", Sopc "sopc", Sopp "sopp", Smem "smem",
        Vop1 "vop1", Vop2 "vop2", Vopc "vopc", Vop3 "vop3", Vop3p "vop3p", Vopd "vopd",
        Ds "ds", Flat "flat", Scratch "scratch", Global "global", Mubuf "mubuf", Mtbuf "mtbuf",
        Image "image", Sample "sample", Export "export", Interp "interp", LdsDirect "ldsdirect",
    }
}

named_enum! {
    /// A run of bits in an instruction.
    Field {
        Sdst "sdst", Vdst "vdst", Src0 "src0", Src1 "src1", Vsrc1 "vsrc1", Src2 "src2", Simm16 "simm16",
        Sdata "sdata", Sbase "sbase", Soffset "soffset", Vaddr "vaddr", Vdata "vdata", Vdata1 "vdata1",
        Saddr "saddr", Srsrc "srsrc", Offset "offset", OffsetIsImmediate "imm", SoffsetEnable "soe",
        Clamp "clamp", OpSel "op_sel", OpSelHi "op_sel_hi", OpSelHi2 "op_sel_hi2", Abs "abs", Neg "neg", Omod "omod",
        Glc "glc", Slc "slc", Dlc "dlc", Scc "scc", TemporalHint "th", Scope "scope", Gds "gds", Lds "lds",
        Acc "acc", Offen "offen", Idxen "idxen", Tfe "tfe", VaddrEnable "sve", DataFormat "format",
        OpcodeHigh "opcode_high", ExtraDwords "nsa", Ssamp "ssamp", Dmask "dmask", Dim "dim", Da "da",
        Unorm "unorm", D16 "d16", A16 "a16", R128 "r128", Lwe "lwe", Vaddr4 "vaddr4",
    }
}

impl Encoding {
    /// Formats for images and graphics. Of their instructions only those that compute kernels use
    /// are taken apart.
    pub fn is_graphics(self) -> bool {
        matches!(
            self,
            Encoding::Image
                | Encoding::Sample
                | Encoding::Export
                | Encoding::Interp
                | Encoding::LdsDirect
        )
    }
}

/// A field, its lowest bit and its width.
type Placement = (Field, u8, u8);

#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub encoding: Encoding,
    mask: u32,
    /// The bits under `mask` that mark this format.
    pub marker: u32,
    /// Size without a literal or an extension word.
    pub dwords: u8,
    opcode: (u8, u8),
    pub fields: &'static [Placement],
    /// The same, by field. One that it lacks has no width.
    places: [(u8, u8); Field::COUNT],
}

fn extract(bits: u128, low: u8, width: u8) -> u32 {
    ((bits >> low) & ((1 << width) - 1)) as u32
}

fn insert(bits: u128, low: u8, width: u8, value: u32) -> u128 {
    let mask: u128 = ((1 << width) - 1) << low;
    bits & !mask | u128::from(value) << low & mask
}

impl Format {
    /// The format that an instruction's first dword announces.
    pub fn of(generation: Generation, first: u32) -> Option<&'static Format> {
        Format::all(generation).find(|format| first & format.mask == format.marker)
    }

    /// Formats with longer markers come before those that they overlap.
    pub fn all(generation: Generation) -> impl Iterator<Item = &'static Format> {
        let own = match generation {
            Generation::Gfx9 => GFX9,
            Generation::Gfx10 => GFX10,
            Generation::Gfx11 => GFX11,
            Generation::Gfx12 => GFX12,
        };
        COMMON.iter().chain(own)
    }

    /// The width of a field in bits, or 0 if this format lacks it.
    pub fn width(&self, field: Field) -> u8 {
        self.places[field as usize].1
    }

    /// The value of a field, or 0 if this format lacks it.
    pub fn get(&self, bits: u128, field: Field) -> u32 {
        let (low, width) = self.places[field as usize];
        extract(bits, low, width)
    }

    pub fn set(&self, bits: u128, field: Field, value: u32) -> u128 {
        let (low, width) = self.places[field as usize];
        insert(bits, low, width, value)
    }

    pub fn opcode_count(&self) -> u32 {
        1 << (self.opcode.1 + self.width(Field::OpcodeHigh))
    }

    pub fn opcode(&self, bits: u128) -> u32 {
        extract(bits, self.opcode.0, self.opcode.1)
            | self.get(bits, Field::OpcodeHigh) << self.opcode.1
    }

    /// An instruction with this opcode and every other field zero.
    pub fn blank(&self, opcode: u32) -> u128 {
        let bits = insert(self.marker.into(), self.opcode.0, self.opcode.1, opcode);
        self.set(bits, Field::OpcodeHigh, opcode >> self.opcode.1)
    }

    /// Narrows the format to one value of a two-bit segment field.
    const fn segment(mut self, encoding: Encoding, low: u8, value: u32) -> Format {
        self.encoding = encoding;
        self.mask |= 3 << low;
        self.marker |= value << low;
        self
    }
}

/// A format marked by the top `prefix.1` bits of its first dword.
const fn format(
    encoding: Encoding,
    prefix: (u32, u8),
    dwords: u8,
    opcode: (u8, u8),
    fields: &'static [Placement],
) -> Format {
    let shift = 32 - prefix.1;
    let mut places = [(0, 0); Field::COUNT];
    let mut rest = fields;
    while let [earlier @ .., (field, low, width)] = rest {
        places[*field as usize] = (*low, *width);
        rest = earlier;
    }
    Format {
        encoding,
        mask: u32::MAX << shift,
        marker: prefix.0 << shift,
        dwords,
        opcode,
        fields,
        places,
    }
}

use Encoding::*;
use Field::*;

#[rustfmt::skip]
const COMMON: &[Format] = &[
    format(Sop1, (0b101111101, 9), 1, (8, 8), &[(Sdst, 16, 7), (Src0, 0, 8)]),
    format(Sopc, (0b101111110, 9), 1, (16, 7), &[(Src0, 0, 8), (Src1, 8, 8)]),
    format(Sopp, (0b101111111, 9), 1, (16, 7), &[(Simm16, 0, 16)]),
    format(Sopk, (0b1011, 4), 1, (23, 5), &[(Sdst, 16, 7), (Simm16, 0, 16)]),
    format(Sop2, (0b10, 2), 1, (23, 7), &[(Sdst, 16, 7), (Src0, 0, 8), (Src1, 8, 8)]),
    format(Vop1, (0b0111111, 7), 1, (9, 8), &[(Vdst, 17, 8), (Src0, 0, 9)]),
    format(Vopc, (0b0111110, 7), 1, (17, 8), &[(Src0, 0, 9), (Vsrc1, 9, 8)]),
    format(Vop2, (0b0, 1), 1, (25, 6), &[(Vdst, 17, 8), (Src0, 0, 9), (Vsrc1, 9, 8)]),
];

#[rustfmt::skip]
const VOP3_FIELDS: &[Placement] = &[
    (Vdst, 0, 8), (Sdst, 8, 7), (Src0, 32, 9), (Src1, 41, 9), (Src2, 50, 9),
    (Abs, 8, 3), (OpSel, 11, 4), (Clamp, 15, 1), (Omod, 59, 2), (Neg, 61, 3),
];

/// `Abs` holds `neg_hi` here.
#[rustfmt::skip]
const VOP3P_FIELDS: &[Placement] = &[
    (Vdst, 0, 8), (Src0, 32, 9), (Src1, 41, 9), (Src2, 50, 9),
    (Abs, 8, 3), (OpSel, 11, 3), (OpSelHi2, 14, 1), (Clamp, 15, 1), (OpSelHi, 59, 2), (Neg, 61, 3),
];

/// On gfx942 the `Lds` bit of a scratch instruction is `VaddrEnable`.
#[rustfmt::skip]
const GFX9_FLAT: Format = format(Flat, (0b110111, 6), 2, (18, 7), &[
    (Vaddr, 32, 8), (Vdata, 40, 8), (Saddr, 48, 7), (Vdst, 56, 8),
    (Offset, 0, 13), (Lds, 13, 1), (Glc, 16, 1), (Slc, 17, 1), (Scc, 25, 1), (Acc, 55, 1),
]);

#[rustfmt::skip]
const GFX9: &[Format] = &[
    format(Smem, (0b110000, 6), 2, (18, 8), &[
        (Sdata, 6, 7), (Sbase, 0, 6), (Soffset, 57, 7),
        (Offset, 32, 21), (SoffsetEnable, 14, 1), (Glc, 16, 1), (OffsetIsImmediate, 17, 1),
    ]),
    format(Vop3p, (0b110100111, 9), 2, (16, 7), VOP3P_FIELDS),
    format(Vop3, (0b110100, 6), 2, (16, 10), VOP3_FIELDS),
    format(Ds, (0b110110, 6), 2, (17, 8), &[
        (Vaddr, 32, 8), (Vdata, 40, 8), (Vdata1, 48, 8), (Vdst, 56, 8), (Offset, 0, 16), (Gds, 16, 1), (Acc, 25, 1),
    ]),
    GFX9_FLAT.segment(Flat, 14, 0),
    GFX9_FLAT.segment(Scratch, 14, 1),
    GFX9_FLAT.segment(Global, 14, 2),
    format(Mubuf, (0b111000, 6), 2, (18, 7), &[
        (Vaddr, 32, 8), (Vdata, 40, 8), (Srsrc, 48, 5), (Soffset, 56, 8), (Offset, 0, 12), (Offen, 12, 1),
        (Idxen, 13, 1), (Glc, 14, 1), (Scc, 15, 1), (Lds, 16, 1), (Slc, 17, 1), (Acc, 55, 1), (Tfe, 55, 1),
    ]),
    format(Mtbuf, (0b111010, 6), 2, (15, 4), &[
        (Vaddr, 32, 8), (Vdata, 40, 8), (Srsrc, 48, 5), (Soffset, 56, 8), (Offset, 0, 12), (Offen, 12, 1),
        (Idxen, 13, 1), (Glc, 14, 1), (DataFormat, 19, 7), (Scc, 53, 1), (Slc, 54, 1), (Acc, 55, 1),
    ]),
    format(Image, (0b111100, 6), 2, (18, 7), &[
        (Vaddr, 32, 8), (Vdata, 40, 8), (Srsrc, 48, 5), (Ssamp, 53, 5), (Dmask, 8, 4), (Unorm, 12, 1),
        (Glc, 13, 1), (Da, 14, 1), (A16, 15, 1), (Tfe, 16, 1), (Lwe, 17, 1), (Slc, 25, 1), (D16, 63, 1),
    ]),
    format(Export, (0b110001, 6), 2, (0, 0), &[]),
    format(Interp, (0b110101, 6), 1, (16, 2), &[]),
];

#[rustfmt::skip]
const GFX10_DS: Format = format(Ds, (0b110110, 6), 2, (18, 8), &[
    (Vaddr, 32, 8), (Vdata, 40, 8), (Vdata1, 48, 8), (Vdst, 56, 8), (Offset, 0, 16), (Gds, 17, 1),
]);
const GFX10_VOP3: Format = format(Vop3, (0b110101, 6), 2, (16, 10), VOP3_FIELDS);
const GFX10_VOP3P: Format = format(Vop3p, (0b11001100, 8), 2, (16, 7), VOP3P_FIELDS);
const GFX10_EXPORT: Format = format(Export, (0b111110, 6), 2, (0, 0), &[]);

#[rustfmt::skip]
const GFX10_FLAT: Format = format(Flat, (0b110111, 6), 2, (18, 7), &[
    (Vaddr, 32, 8), (Vdata, 40, 8), (Saddr, 48, 7), (Vdst, 56, 8),
    (Offset, 0, 12), (Dlc, 12, 1), (Lds, 13, 1), (Glc, 16, 1), (Slc, 17, 1),
]);

#[rustfmt::skip]
const GFX10: &[Format] = &[
    format(Smem, (0b111101, 6), 2, (18, 8), &[
        (Sdata, 6, 7), (Sbase, 0, 6), (Soffset, 57, 7), (Offset, 32, 21), (Dlc, 14, 1), (Glc, 16, 1),
    ]),
    GFX10_VOP3P,
    GFX10_VOP3,
    GFX10_DS,
    GFX10_FLAT.segment(Flat, 14, 0),
    GFX10_FLAT.segment(Scratch, 14, 1),
    GFX10_FLAT.segment(Global, 14, 2),
    format(Mubuf, (0b111000, 6), 2, (18, 8), &[
        (Vaddr, 32, 8), (Vdata, 40, 8), (Srsrc, 48, 5), (Soffset, 56, 8), (Offset, 0, 12), (Offen, 12, 1),
        (Idxen, 13, 1), (Glc, 14, 1), (Dlc, 15, 1), (Lds, 16, 1), (Slc, 54, 1), (Tfe, 55, 1),
    ]),
    format(Mtbuf, (0b111010, 6), 2, (16, 3), &[
        (Vaddr, 32, 8), (Vdata, 40, 8), (Srsrc, 48, 5), (Soffset, 56, 8), (Offset, 0, 12), (Offen, 12, 1),
        (Idxen, 13, 1), (Glc, 14, 1), (Dlc, 15, 1), (DataFormat, 19, 7), (OpcodeHigh, 53, 1), (Slc, 54, 1),
    ]),
    format(Image, (0b111100, 6), 2, (18, 7), &[
        (Vaddr, 32, 8), (Vdata, 40, 8), (Srsrc, 48, 5), (Ssamp, 53, 5), (OpcodeHigh, 0, 1), (ExtraDwords, 1, 2),
        (Dim, 3, 3), (Dlc, 7, 1), (Dmask, 8, 4), (Unorm, 12, 1), (Glc, 13, 1), (R128, 15, 1), (Tfe, 16, 1),
        (Lwe, 17, 1), (Slc, 25, 1), (A16, 62, 1), (D16, 63, 1),
    ]),
    GFX10_EXPORT,
    format(Interp, (0b110010, 6), 1, (16, 2), &[]),
];

/// The fields of the second operation. The first lies where it would in a VOP2, but for its opcode
/// and destination.
const GFX11_VOPD: Format =
    format(Vopd, (0b110010, 6), 2, (17, 5), &[(Vdst, 49, 7), (Src0, 32, 9), (Vsrc1, 41, 8)]);
pub(crate) const VOPD_FIRST: Format =
    format(Vopd, (0b110010, 6), 2, (22, 4), &[(Vdst, 56, 8), (Src0, 0, 9), (Vsrc1, 9, 8)]);
const GFX11_INTERP: Format = format(Interp, (0b11001101, 8), 2, (16, 7), &[]);
const GFX11_LDS_DIRECT: Format = format(LdsDirect, (0b11001110, 8), 1, (20, 2), &[]);

#[rustfmt::skip]
const GFX11_FLAT: Format = format(Flat, (0b110111, 6), 2, (18, 7), &[
    (Vaddr, 32, 8), (Vdata, 40, 8), (Saddr, 48, 7), (Vdst, 56, 8),
    (Offset, 0, 13), (Dlc, 13, 1), (Glc, 14, 1), (Slc, 15, 1), (VaddrEnable, 55, 1),
]);

#[rustfmt::skip]
const GFX11: &[Format] = &[
    format(Smem, (0b111101, 6), 2, (18, 8), &[
        (Sdata, 6, 7), (Sbase, 0, 6), (Soffset, 57, 7), (Offset, 32, 21), (Dlc, 13, 1), (Glc, 14, 1),
    ]),
    GFX10_VOP3P,
    GFX10_VOP3,
    GFX11_VOPD,
    GFX10_DS,
    GFX11_FLAT.segment(Flat, 16, 0),
    GFX11_FLAT.segment(Scratch, 16, 1),
    GFX11_FLAT.segment(Global, 16, 2),
    format(Mubuf, (0b111000, 6), 2, (18, 8), &[
        (Vaddr, 32, 8), (Vdata, 40, 8), (Srsrc, 48, 5), (Soffset, 56, 8), (Offset, 0, 12),
        (Slc, 12, 1), (Dlc, 13, 1), (Glc, 14, 1), (Tfe, 53, 1), (Offen, 54, 1), (Idxen, 55, 1),
    ]),
    format(Mtbuf, (0b111010, 6), 2, (15, 4), &[
        (Vaddr, 32, 8), (Vdata, 40, 8), (Srsrc, 48, 5), (Soffset, 56, 8), (Offset, 0, 12),
        (Slc, 12, 1), (Dlc, 13, 1), (Glc, 14, 1), (DataFormat, 19, 7), (Offen, 54, 1), (Idxen, 55, 1),
    ]),
    format(Image, (0b111100, 6), 2, (18, 8), &[
        (Vaddr, 32, 8), (Vdata, 40, 8), (Srsrc, 48, 5), (Ssamp, 58, 5), (ExtraDwords, 0, 1), (Dim, 2, 3),
        (Unorm, 7, 1), (Dmask, 8, 4), (Slc, 12, 1), (Dlc, 13, 1), (Glc, 14, 1), (R128, 15, 1), (A16, 16, 1),
        (D16, 17, 1), (Tfe, 53, 1), (Lwe, 54, 1),
    ]),
    GFX10_EXPORT,
    GFX11_INTERP,
    GFX11_LDS_DIRECT,
];

#[rustfmt::skip]
const GFX12_FLAT: Format = format(Flat, (0b111011, 6), 3, (14, 8), &[
    (Vaddr, 64, 8), (Vdata, 55, 8), (Saddr, 0, 7), (Vdst, 32, 8),
    (Offset, 72, 24), (VaddrEnable, 49, 1), (Scope, 50, 2), (TemporalHint, 52, 3),
]);

#[rustfmt::skip]
const GFX12: &[Format] = &[
    format(Smem, (0b111101, 6), 2, (13, 6), &[
        (Sdata, 6, 7), (Sbase, 0, 6), (Soffset, 57, 7), (Offset, 32, 24), (Scope, 21, 2), (TemporalHint, 23, 2),
    ]),
    GFX10_VOP3P,
    GFX10_VOP3,
    GFX11_VOPD,
    GFX10_DS,
    GFX12_FLAT.segment(Flat, 24, 0),
    GFX12_FLAT.segment(Scratch, 24, 1),
    GFX12_FLAT.segment(Global, 24, 2),
    format(Mubuf, (0b110001, 6), 3, (14, 8), &[
        (Vaddr, 64, 8), (Vdata, 32, 8), (Srsrc, 43, 5), (Soffset, 0, 7), (Offset, 72, 24), (Tfe, 22, 1),
        (Scope, 50, 2), (TemporalHint, 52, 3), (DataFormat, 55, 7), (Offen, 62, 1), (Idxen, 63, 1),
    ]),
    format(Image, (0b110100, 6), 3, (14, 8), &[
        (Vaddr, 64, 8), (Vaddr4, 56, 8), (Vdata, 32, 8), (Srsrc, 43, 5), (Dim, 0, 3), (R128, 4, 1), (D16, 5, 1),
        (A16, 6, 1), (Dmask, 22, 4), (Scope, 50, 2), (TemporalHint, 52, 3), (Tfe, 55, 1),
    ]),
    format(Sample, (0b111001, 6), 3, (14, 8), &[
        (Vaddr, 64, 8), (Vdata, 32, 8), (Srsrc, 43, 5), (Ssamp, 57, 5), (Dim, 0, 3), (Tfe, 3, 1), (R128, 4, 1),
        (D16, 5, 1), (A16, 6, 1), (Unorm, 13, 1), (Dmask, 22, 4), (Lwe, 40, 1), (Scope, 50, 2), (TemporalHint, 52, 3),
    ]),
    GFX10_EXPORT,
    GFX11_INTERP,
    GFX11_LDS_DIRECT,
];
