! Polymorphism, constructs with names of their own, and what else the debug information leaves unsaid.
module shapes
  implicit none
  type :: shape
    integer :: id = 1
  contains
    procedure :: area => no_area
    procedure :: scaled
  end type
  type, extends(shape) :: square
    real :: side = 3
  contains
    procedure :: area => square_area
  end type
  type :: link
    class(link), pointer :: next => null()
  end type
contains
  real function no_area(self)
    class(shape), intent(in) :: self
    no_area = 0 * self%id
  end function

  real function square_area(self)
    class(square), intent(in) :: self
    square_area = self%side**2
  end function

  integer function scaled(self, by, plus)
    class(shape), intent(in) :: self
    integer, intent(in) :: by
    integer, intent(in), optional :: plus
    scaled = self%id * by
    if (present(plus)) scaled = scaled + plus
  end function

  function counted(n) result(numbers)
    integer, intent(in) :: n
    integer, allocatable :: numbers(:)
    integer :: k
    numbers = [(k, k = 1, n)]
  end function

  function triple(n) result(numbers)
    integer, intent(in) :: n
    integer :: numbers(3)
    numbers = n
  end function

  integer function doubled(n)
    integer, intent(in) :: n
    doubled = 2 * n
  end function

  subroutine measure(words, total, n, &
                     grid)
    character(len=*), intent(in) :: words(:)
    integer, intent(out) :: total
    integer, intent(in) :: n, grid(n, n - 1)
    total = len_trim(words(2)) + 0 * grid(1, 1) ! @measure
  end subroutine
end module

program main
  use shapes
  use iso_c_binding
  implicit none
  class(shape), allocatable :: one, many(:), none
  class(*), allocatable :: anything
  type(square) :: plain
  type(link), target :: ring
  integer, target :: a(3, 2)
  integer, pointer :: row(:)
  integer :: i, total, order(2)
  complex :: z(2) = [(1, 2), (3, 4)]
  character(len=5) :: words(2) = ['one  ', 'three']
  type(c_ptr) :: raw
  namelist /state/ i, order

  a = reshape([(i, i = 1, 6)], [3, 2])
  allocate(square :: one, many(0:1))
  many(1)%id = 8
  anything = 2.5d0
  if (allocated(none) .or. z(1) == 0) stop 1
  ring%next => ring
  raw = c_loc(a)
  order = [3, 1]
  i = 2
  call measure(words, total, 3, a) ! @call
  associate (x => a(1, 1))
    total = total + 2 * x ! @entered
  end associate
  associate (x => a(2, 2))
    total = total + 1 ! @first
    total = total + x ! @second
  end associate
  block
    integer :: i
    i = 99
    total = total + i ! @block
  end block
  row => a(1, :) ! @after
  row(2) = 40 ! @pointed
  row => a(2, :)
  a(1, 2) = 0
  a(2, 2) = 50
  print "(a, i0)", "result ", total + i + plain%scaled(1) + sum(counted(2) + doubled(0)) + sum(triple(0))
end program
