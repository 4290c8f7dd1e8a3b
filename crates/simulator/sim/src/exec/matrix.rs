//! Matrix products: MFMA and WMMA, dense and sparse. They use every lane, whatever exec says.
//!
//! Each lane of A and B holds a few steps along the inner dimension, and groups of lanes hold the
//! further steps. Both matrices order those steps alike, so only the result's layout differs
//! between instructions. The exceptions are gfx950's widest products, in which a matrix of eight
//! registers has the first half of the steps in the first four.

use super::simd::{Kernel, Level, Simd};
use super::{Context, Cursor, Detail, Exit, Handler, Op, OperandWord};
use crate::registers::{Registers, row};
use crate::semantics::float::F16;
use crate::semantics::narrow::{from_bfloat, scale_factor, to_bfloat};

/// The most steps along the inner dimension times the lanes in a group.
const MAX_ELEMENTS: usize = 1024;
const MAX_WIDE_ELEMENTS: usize = 2048;
/// How many steps share a scale.
const SCALED_STEPS: usize = 32;

#[derive(Clone)]
pub enum Element {
    F64,
    F32,
    /// A single whose mantissa is cut to ten bits.
    Xf32,
    F16,
    Bf16,
    /// A float of up to eight bits, with the value for each byte that begins with one.
    Narrow {
        bits: usize,
        values: Box<[f32; 256]>,
    },
    Integer {
        bits: usize,
        signed: bool,
    },
}

impl Element {
    pub fn bits(&self) -> usize {
        match self {
            Element::F64 => 64,
            Element::F32 | Element::Xf32 => 32,
            Element::F16 | Element::Bf16 => 16,
            Element::Narrow { bits, .. } | Element::Integer { bits, .. } => *bits,
        }
    }
}

/// One of the matrices, in registers.
pub struct Matrix {
    pub element: Element,
    /// The lane that stands in for each lane, if they are not themselves.
    pub lanes: Option<[u8; 64]>,
    /// Bits to clear and then to flip in the dword that holds a sign.
    pub clear: u32,
    pub flip: u32,
    /// It takes eight registers, in one of the widest products.
    pub is_in_halves: bool,
    /// The exponent's bits, if a 16-bit denormal counts as zero.
    pub flushed_exponent: Option<u32>,
}

pub struct Product {
    /// A, B and C. The result is laid out like C.
    pub matrices: [Matrix; 3],
    /// The inner dimension.
    pub steps: usize,
    pub steps_per_lane: usize,
    /// Whether [`row::SCALES`] apply.
    pub is_scaled: bool,
    /// An integer result stops at its limits.
    pub saturates: bool,
    /// The lanes that hold one step: rows times blocks.
    pub group_lanes: usize,
    /// For each element that a lane holds of the result, its lowest bit in the lane's registers.
    pub result_bits: Vec<usize>,
    /// For a sparse A, which keeps two of every four steps: the first bit of the positions, in the
    /// fourth source.
    pub sparse_positions: Option<usize>,
    /// How many neighbouring lanes of the result share a row of A: 4 or 16.
    pub run: usize,
    /// For each such element and each run, the lanes within a group of its row of A and first
    /// column of B.
    pub runs: Vec<(u8, u8)>,
}

trait Number: Copy + Default {
    fn decode(element: &Element, low: &[u32; 64], high: &[u32; 64]) -> [Self; 64];
    fn encode(self, element: &Element) -> u64;
    fn multiply_add(self, a: Self, b: Self) -> Self;
    fn saturating_add(self, other: Self) -> Self;
    fn scaled(self, _exponent: u8) -> Self {
        self
    }
}

impl Number for f32 {
    fn scaled(self, exponent: u8) -> f32 {
        self * scale_factor(exponent)
    }

    fn saturating_add(self, other: f32) -> f32 {
        self + other
    }

    #[inline(always)]
    fn decode(element: &Element, low: &[u32; 64], _: &[u32; 64]) -> [f32; 64] {
        let mut values = [0.0; 64];
        macro_rules! each {
            (|$bits:ident| $value:expr) => {
                for (value, &$bits) in values.iter_mut().zip(low) {
                    *value = $value;
                }
            };
        }
        match element {
            Element::F16 => each!(|bits| F16::from_bits(bits as u16).0 as f32),
            Element::Bf16 => each!(|bits| from_bfloat(bits as u16)),
            Element::Narrow { values: table, .. } => each!(|bits| table[bits as usize & 0xff]),
            Element::Xf32 => each!(|bits| f32::from_bits(bits & !0x1fff)),
            _ => each!(|bits| f32::from_bits(bits)),
        }
        values
    }

    #[inline(always)]
    fn encode(self, element: &Element) -> u64 {
        match element {
            Element::F16 => F16(self.into()).to_bits().into(),
            Element::Bf16 => to_bfloat(self).into(),
            _ => self.to_bits().into(),
        }
    }

    #[inline(always)]
    fn multiply_add(self, a: f32, b: f32) -> f32 {
        a.mul_add(b, self)
    }
}

impl Number for f64 {
    fn saturating_add(self, other: f64) -> f64 {
        self + other
    }

    #[inline(always)]
    fn decode(_: &Element, low: &[u32; 64], high: &[u32; 64]) -> [f64; 64] {
        std::array::from_fn(|lane| {
            f64::from_bits(u64::from(low[lane]) | u64::from(high[lane]) << 32)
        })
    }

    #[inline(always)]
    fn encode(self, _: &Element) -> u64 {
        self.to_bits()
    }

    #[inline(always)]
    fn multiply_add(self, a: f64, b: f64) -> f64 {
        a.mul_add(b, self)
    }
}

impl Number for i32 {
    fn saturating_add(self, other: i32) -> i32 {
        i32::saturating_add(self, other)
    }

    #[inline(always)]
    fn decode(element: &Element, low: &[u32; 64], _: &[u32; 64]) -> [i32; 64] {
        let unused = 32 - element.bits();
        let keep = if let Element::Integer { signed: false, .. } = element {
            u32::MAX >> unused
        } else {
            u32::MAX
        };
        std::array::from_fn(|lane| (low[lane] << unused) as i32 >> unused & keep as i32)
    }

    #[inline(always)]
    fn encode(self, _: &Element) -> u64 {
        (self as u32).into()
    }

    #[inline(always)]
    fn multiply_add(self, a: i32, b: i32) -> i32 {
        self.wrapping_add(a.wrapping_mul(b))
    }
}

/// Every lane's element that starts at `bit` of its registers. A constant fills the whole matrix.
#[inline(always)]
fn read<T: Number>(
    registers: &Registers,
    op: &Op,
    product: &Product,
    index: usize,
    bit: usize,
) -> [T; 64] {
    let matrix = &product.matrices[index];
    let first = op.sources[2 * index];
    let dword = |offset: usize| -> OperandWord {
        if first.is_row() { first.plus(bit / 32 + offset) } else { op.sources[2 * index + offset] }
    };
    let wide = size_of::<T>() == 8;
    let mut low = registers.all_lanes(dword(0));
    let mut high = if wide { registers.all_lanes(dword(1)) } else { [0; 64] };
    for dword in if wide { &mut high } else { &mut low } {
        *dword =
            (*dword & !matrix.clear ^ matrix.flip) >> if first.is_row() { bit % 32 } else { 0 };
    }
    if !wide && bit % 32 + matrix.element.bits() > 32 {
        low.iter_mut()
            .zip(registers.all_lanes(dword(1)))
            .for_each(|(low, next)| *low |= next << (32 - bit % 32));
    }
    if let Some(exponent) = matrix.flushed_exponent {
        for bits in &mut low {
            *bits = if *bits & exponent == 0 { *bits & 0x8000 } else { *bits };
        }
    }
    let values = T::decode(&matrix.element, &low, &high);
    matrix.lanes.as_ref().map_or(values, |lanes| lanes.map(|lane| values[usize::from(lane) & 63]))
}

/// One step of a sparse A: whichever of the two stored for its four has this position, or zero.
#[inline(never)]
fn read_sparse<T: Number>(
    registers: &Registers,
    op: &Op,
    product: &Product,
    item: usize,
    first_position: usize,
) -> [T; 64] {
    let positions = registers.all_lanes(op.sources[6]);
    let mut values = [T::default(); 64];
    for stored in [item / 4 * 2, item / 4 * 2 + 1] {
        let candidates =
            read::<T>(registers, op, product, 0, stored * product.matrices[0].element.bits());
        for lane in (0..64).filter(|&lane| {
            positions[lane] as usize >> (first_position + 2 * stored) & 3 == item % 4
        }) {
            values[lane] = candidates[lane];
        }
    }
    values
}

/// Puts one element of every lane at its own step, which matters where A and B are laid out
/// differently or scaled.
#[inline(never)]
fn place_in_order<T: Number>(
    registers: &Registers,
    product: &Product,
    index: usize,
    item: usize,
    values: &[T; 64],
    input: &mut [T],
) {
    let width = product.group_lanes;
    let halves = if product.matrices[index].is_in_halves { 2 } else { 1 };
    let together = product.steps_per_lane / halves;
    for (group, values) in values.chunks(width).enumerate() {
        let step = item / together * (product.steps / halves) + group * together + item % together;
        let scales = &registers.rows[row::SCALES + index].0[step / SCALED_STEPS * width..];
        for ((to, &value), &scale) in input[step * width..].iter_mut().zip(values).zip(scales) {
            *to = if product.is_scaled { value.scaled(scale as u8) } else { value };
        }
    }
}

/// `MAX` leaves room for a whole register after the last element.
#[inline(always)]
fn multiply<T: Number, const RUN: usize, const MAX: usize>(
    registers: &mut Registers,
    op: &Op,
    product: &Product,
) {
    let width = product.group_lanes;
    let mut inputs = [[T::default(); MAX]; 2];
    let held = product.steps / product.steps_per_lane * width;
    for (index, input) in inputs.iter_mut().enumerate() {
        for item in 0..product.steps_per_lane {
            let values = match product.sparse_positions {
                Some(first) if index == 0 => read_sparse(registers, op, product, item, first),
                _ => read::<T>(
                    registers,
                    op,
                    product,
                    index,
                    item * product.matrices[index].element.bits(),
                ),
            };
            if MAX > MAX_WIDE_ELEMENTS {
                place_in_order(registers, product, index, item, &values, input);
            } else {
                input[item * held..][..64].copy_from_slice(&values);
            }
        }
    }

    let element = &product.matrices[2].element;
    let runs_per_row = product.runs.len() / product.result_bits.len();
    for (&bit, runs) in product.result_bits.iter().zip(product.runs.chunks(runs_per_row)) {
        let start = read::<T>(registers, op, product, 2, bit);
        let mut sums = if product.saturates { [T::default(); 64] } else { start };
        for (sums, &(row, column)) in sums.as_chunks_mut::<RUN>().0.iter_mut().zip(runs) {
            let mut run = *sums;
            for step in 0..product.steps {
                let a = inputs[0][(step * width + usize::from(row)) % (MAX - 64)];
                let b = &inputs[1][(step * width + usize::from(column)) % (MAX - 64)..][..RUN];
                for lane in 0..RUN {
                    run[lane] = run[lane].multiply_add(a, b[lane]);
                }
            }
            *sums = run;
        }
        if product.saturates {
            sums = std::array::from_fn(|lane| sums[lane].saturating_add(start[lane]));
        }
        let first = op.results[0].index() + bit / 32;
        let mask = (u32::MAX >> (32 - element.bits().min(32))) << (bit % 32);
        for (old, sum) in registers.rows[first].0.iter_mut().zip(sums) {
            *old = *old & !mask | (sum.encode(element) as u32) << (bit % 32);
        }
        if size_of::<T>() == 8 {
            registers.rows[first + 1].0 = sums.map(|sum| (sum.encode(element) >> 32) as u32);
        }
    }
}

/// Does what [`multiply`] does, for singles that need no unpacking and runs of 16.
struct MultiplySingles<const STEPS: usize>;

impl<const STEPS: usize> Kernel for MultiplySingles<STEPS> {
    #[inline(always)]
    fn run<'a>(
        _: impl Simd,
        registers: &mut Registers,
        op: Cursor<'a>,
        context: &mut Context<'_>,
    ) -> Exit<'a> {
        let product = product_of(&op);
        let width = 64 / STEPS;
        let a = registers.all_lanes(op.sources[0]);
        let b = registers.all_lanes(op.sources[2]);
        let from = op.sources[4].index();
        let to = op.results[0].index();
        for (bit, runs) in product.result_bits.iter().zip(product.runs.as_chunks::<4>().0) {
            for (run, &(row, column)) in runs.iter().enumerate() {
                let mut sums = registers.rows[from + bit / 32].0.as_chunks::<16>().0[run];
                for step in 0..STEPS {
                    let a = f32::from_bits(a[step * width + usize::from(row) % width]);
                    let b =
                        &b.as_chunks::<16>().0[(step * width + usize::from(column) % width) / 16];
                    for lane in 0..16 {
                        let sum = f32::from_bits(sums[lane]);
                        sums[lane] = sum.multiply_add(a, f32::from_bits(b[lane])).to_bits();
                    }
                }
                registers.rows[to + bit / 32].0.as_chunks_mut::<16>().0[run] = sums;
            }
        }
        op.proceed(registers, context)
    }
}

#[inline(always)]
fn product_of(op: &Op) -> &Product {
    let Detail::Matrix(product) = &op.detail else {
        unreachable!("a matrix operation is made with its product")
    };
    product
}

impl Product {
    /// `addend` is the first word of C.
    pub fn handler(&self, level: Level, addend: OperandWord) -> Handler {
        let is_plain = self.is_of_plain_singles() && addend.is_row();
        match (is_plain, self.steps, self.group_lanes) {
            (true, 1, 64) => level.handler::<MultiplySingles<1>>(),
            (true, 2, 32) => level.handler::<MultiplySingles<2>>(),
            (true, 4, 16) => level.handler::<MultiplySingles<4>>(),
            _ => level.handler::<Multiply>(),
        }
    }

    fn is_of_plain_singles(&self) -> bool {
        let is_plain = |matrix: &Matrix| {
            matches!(matrix.element, Element::F32)
                && matrix.lanes.is_none()
                && matrix.clear | matrix.flip == 0
                && matrix.flushed_exponent.is_none()
        };
        self.run == 16 && self.steps_per_lane == 1 && self.matrices.iter().all(is_plain)
    }
}

#[inline(never)]
fn multiply_wide(registers: &mut Registers, op: &Op, product: &Product, level: Level) {
    const WIDE: usize = MAX_WIDE_ELEMENTS + 64;
    level.vectorise(
        #[inline(always)]
        || match product.matrices[2].element {
            Element::Integer { .. } => multiply::<i32, 16, WIDE>(registers, op, product),
            _ => multiply::<f32, 16, WIDE>(registers, op, product),
        },
    )
}

struct Multiply;

impl Kernel for Multiply {
    #[inline(always)]
    fn run<'a>(
        _: impl Simd,
        registers: &mut Registers,
        op: Cursor<'a>,
        context: &mut Context<'_>,
    ) -> Exit<'a> {
        let product = product_of(&op);
        const USUAL: usize = MAX_ELEMENTS + 64;
        match (&product.matrices[2].element, product.run) {
            _ if product.steps * product.group_lanes > MAX_ELEMENTS
                || product.matrices[1].is_in_halves =>
            {
                multiply_wide(registers, &op, product, context.level)
            }
            (Element::F64, _) => multiply::<f64, 4, USUAL>(registers, &op, product),
            (Element::Integer { .. }, 4) => multiply::<i32, 4, USUAL>(registers, &op, product),
            (Element::Integer { .. }, _) => multiply::<i32, 16, USUAL>(registers, &op, product),
            (_, 4) => multiply::<f32, 4, USUAL>(registers, &op, product),
            _ => multiply::<f32, 16, USUAL>(registers, &op, product),
        }
        // This frame is large, so leave the block rather than rely on the next call being a jump.
        context.target = op.next_pc();
        op.exit(super::Reason::Jump)
    }
}
