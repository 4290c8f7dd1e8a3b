! Each kind of data that Fortran has and C has not.
module grid
  implicit none
  integer, parameter :: dp = kind(1d0)
  type cell
    integer :: id
    real(dp) :: w(3)
    real, allocatable :: q(:)
  end type
  type, extends(cell) :: tagged
    character(len=:), allocatable :: tag
  end type
  integer :: steps = 7
  real, allocatable :: field(:, :)
contains
  subroutine relax(u, n, name, extra)
    real(dp), intent(inout) :: u(:, :)
    integer, intent(in) :: n
    character(len=*), intent(in) :: name
    integer, optional :: extra
    u(2, 3) = u(2, 3) + n + len(name) ! @relax
    if (present(extra)) u(1, 1) = extra
  end subroutine ! @relaxed

  real(dp) function total(v, scale)
    real(dp) :: v(:)
    real, value :: scale
    total = sum(v) * scale
  end function

  function shout(word)
    character(len=*) :: word
    character(len=8) :: shout
    shout = word // '!'
  end function

  subroutine inspect(any, sized, n, shape)
    real(dp) :: any(..)
    integer :: n
    real(dp) :: sized(2, *)
    class(cell) :: shape
    sized(1, n) = rank(any) + shape%id ! @inspect
  end subroutine
end module

program heat
  use grid, only: dp, cell, tagged, relax, inspect, field, rounds => steps
  implicit none
  real(dp), allocatable, target :: u(:, :)
  real(dp), pointer :: row(:) => null()
  integer, pointer :: chosen
  integer, target :: i
  integer :: j, neg(-1:1), first, second
  common /pair/ first, second
  real :: tenth = 0.1
  complex :: z = (1.0, -2.0)
  logical :: ok = .true.
  character(len=5) :: s = 'hello'
  character(len=:), allocatable :: grown
  type(cell) :: cells(3)
  type(tagged) :: t

  neg = [10, 20, 30] ! @start
  first = 1; second = 2
  allocate(u(2, 3), field(0:99, -1:48))
  u = reshape([(1.5d0 * i, i = 1, 6)], [2, 3])
  row => u(2, :)
  chosen => i
  do i = 1, 3
    cells(i) = cell(10 * i, [1, 2, 3] * i, [9., 8.])
  end do
  t%id = 4; t%w = 0; t%tag = 'four'
  grown = 'abc'
  if (.not. ok .or. tenth > real(z)) stop 1
  call relax(u, 3, s) ! @call
  call inspect(u, u, 2, t)
  field = 0
  do j = -1, 48
    do i = 0, 99
      field(i, j) = i + 1000 * j ! @fill
    end do
  end do
  deallocate(u) ! @filled
  allocate(u(5, 5), source = 0d0)
  u(2, 3) = 42
  print "(a, i0, 1x, a, 1x, f0.1)", "result ", shifted(1), s, field(7, 3)
contains
  integer function shifted(by)
    integer :: by
    shifted = neg(0) + by + rounds + j ! @contained
  end function
end program
