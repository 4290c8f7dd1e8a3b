program stencil
  implicit none
  real, allocatable :: u(:, :), v(:, :)
  real :: t
  integer :: i, j, n
  n = 10 + command_argument_count()
  allocate(u(0:n - 1, n), v(0:n - 1, n))
  u = reshape([(real(i), i = 1, n * n)], [n, n])
  v = 0
  !$omp target teams distribute parallel do collapse(2) num_teams(2) private(t) map(to: u) map(v) ! @target
  do j = 1, n
    do i = 0, n - 1
      t = 2 * u(i, j) ! @first
      v(i, j) = t + 1 ! @store
    end do
  end do
  print "(a, f0.1, 1x, f0.1)", "result ", v(3, 5), v(4, 5)
end program
