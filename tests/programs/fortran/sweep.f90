! A region in a subroutine, whose arrays are its arguments. Without offloading it runs on host threads.
module solver
  implicit none
  integer :: bias = 5
  !$omp declare target(bias)
contains
  subroutine sweep(u, v, n, m, unused)
    real, intent(in) :: u(0:, :)
    integer, intent(in) :: n, m, unused
    real, intent(out) :: v(0:n, m)
    real :: t
    integer :: i, j
#ifdef ON_HOST
    !$omp parallel do collapse(2) private(t) num_threads(2)
#else
    !$omp target teams distribute parallel do collapse(2) private(t) num_teams(2) map(to: u) map(from: v)
#endif
    do j = 1, m
      do i = 0, n
        t = 2 * u(i, j)
        v(i, j) = t ! @store
        v(i, j) = v(i, j) + 1 ! @stored
      end do
    end do
  end subroutine
end module

program main
  use solver
  implicit none
  real :: u(0:3, 8), v(0:3, 8)
  integer :: i, j
  u = reshape([((i + 10 * j, i = 0, 3), j = 1, 8)], [4, 8])
#ifdef ON_HOST
  call sweep(u(:, 8:1:-1), v, 3, 8, 77)
#else
  call sweep(u, v, 3, 8, 77)
#endif
  print "(a, f0.1, 1x, f0.1)", "result ", v(2, 7), v(3, 7)
end program
