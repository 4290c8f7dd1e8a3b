//! Enums, whose members depend on a discriminant.

#[derive(Debug)]
#[allow(dead_code)]
enum Shape {
    Dot,
    Circle(u32),
    Box { width: i16, height: i16 },
}

#[allow(dead_code)]
#[repr(i16)]
enum Signed {
    Below(u8) = -2,
    Above(u8) = 254,
}

#[derive(Debug)]
#[allow(dead_code)]
struct Pair(u8, i64);

#[derive(Debug)]
#[allow(dead_code)]
enum Sparse {
    Never(std::convert::Infallible),
    Flag(bool),
    Empty,
}

fn pair() -> [u64; 2] {
    [7, 8] // @pair
}

fn main() {
    let offsets = [Signed::Below(1), Signed::Above(2)];
    let shapes = [Shape::Dot, Shape::Circle(5), Shape::Box { width: 2, height: -3 }];
    let number = 7;
    // These keep their discriminant in a value that the member cannot have.
    let (some, none) = (Some(&number), None::<char>);
    // The compiler sets no discriminant aside for a variant that cannot exist.
    let sparse = [Sparse::Flag(false), Sparse::Flag(true), Sparse::Empty];
    let only: Result<(u8, std::convert::Infallible), u8> = Err(8);
    let tuple = (1u8, 'z', (), Pair(2, -3));
    println!("{sparse:?} {only:?} {tuple:?}");
    println!("{shapes:?} {some:?} {none:?}"); // @ready
    println!("{:?} {}", pair(), offsets.len());
}
