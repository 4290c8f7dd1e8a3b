! Arrays whose bounds are not those of C.
program bounds
  integer :: grid(2, 3), shifted(-1:1), i
  integer, allocatable :: grown(:)
  character(len=5) :: word
  real(kind=16) :: quad
  integer :: first, c2
  common /block/ first, c2
  c2 = 5
  grid = reshape([(i, i = 1, 6)], [2, 3])
  shifted = [10, 20, 30]
  grown = [1, 2]
  word = "hello"
  quad = 1.5
  call total(grid, 2, 3) ! @call
  print "(i0)", sum(grid) + shifted(0)
contains
  subroutine total(cells, rows, columns)
    integer :: rows, columns, cells(0:rows - 1, columns)
    cells(0, 1) = cells(0, 1) + 1 ! @inside
  end subroutine
end program
