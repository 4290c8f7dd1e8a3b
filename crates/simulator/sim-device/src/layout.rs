//! Views of bytes as the structures that the runtime, the driver and the card exchange.

use zerocopy::{FromBytes, IntoBytes, KnownLayout, Unaligned};

/// Declares structures whose fields lie exactly as they are listed, with any padding spelled out.
macro_rules! layouts {
    ($($(#[$about:meta])* $visibility:vis struct $name:ident { $($fields:tt)* })*) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, zerocopy::FromBytes, zerocopy::IntoBytes)]
        #[derive(zerocopy::Immutable, zerocopy::KnownLayout, zerocopy::Unaligned)]
        #[repr(C, packed)]
        $visibility struct $name { $($fields)* }
    )*};
}
pub(crate) use layouts;

/// The structure at the start of a buffer, whose size is fixed and has room for it.
pub fn view<T: FromBytes + IntoBytes + KnownLayout + Unaligned>(bytes: &mut [u8]) -> &mut T {
    let Ok((value, _)) = T::mut_from_prefix(bytes) else { panic!("the buffer is too small") };
    value
}

/// A copy of the same.
pub fn read<T: FromBytes>(bytes: &[u8]) -> T {
    let Ok((value, _)) = T::read_from_prefix(bytes) else { panic!("the buffer is too small") };
    value
}
