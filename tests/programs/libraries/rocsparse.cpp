// Products of a sparse matrix with vectors and dense matrices, a triangular solution and a transposition.
#include <rocsparse/rocsparse.h>
#include "reference.h"

rocsparse_handle handle;

template <class T, class Analyse, class Vector, class Matrix>
void check(std::string name, int n, Analyse analyse, Vector by_vector, Matrix by_matrix) {
    name += " " + std::to_string(n);
    // A lower triangle, with rows of very different lengths.
    std::vector<int> starts{0}, columns, rows;
    for (int i = 0; i < n; i++) {
        for (int j = 0; j <= i; j++)
            if (j == i || next_random() % (i % 50 ? 16 : 1) == 0) columns.push_back(j), rows.push_back(i);
        starts.push_back(columns.size());
    }
    int count = columns.size();
    Array<int> start(starts), column(columns);
    Array<T> values(count), x(n * 7), y(n * 7);
    for (int i = 0; i < n; i++) values.host[starts[i + 1] - 1] = 2 * n;
    values.upload();
    std::vector<Number> wanted(n * 7);
    for (int j = 0; j < 7; j++)
        for (int e = 0; e < count; e++) wanted[j * n + rows[e]] += values[e] * x[j * n + columns[e]];

    rocsparse_mat_descr kind;
    rocsparse_mat_info analysis;
    OK(rocsparse_create_mat_descr(&kind));
    OK(rocsparse_create_mat_info(&analysis));
    T one = 1, zero = 0;
    auto none = rocsparse_operation_none;
    OK(analyse(handle, none, n, n, count, kind, values.device, start.device, column.device, analysis));
    for (rocsparse_mat_info info : {analysis, rocsparse_mat_info{}}) {
        y.upload();
        OK(by_vector(handle, none, n, n, count, &one, kind, values.device, start.device, column.device, info, x.device, &zero, y.device));
        y.expect({wanted.begin(), wanted.begin() + n}, 0, "csrmv " + name);
    }
    OK(by_matrix(handle, none, none, n, 7, n, count, &one, kind, values.device, start.device, column.device, x.device, n, &zero, y.device, n));
    y.expect(wanted, 0, "csrmm " + name);

    if constexpr (std::is_same_v<T, double>) {
        size_t size;
        OK(rocsparse_dcsrsv_buffer_size(handle, none, n, count, kind, values.device, start.device, column.device, analysis, &size));
        Array<char> buffer(size);
        Array<double> solution(n);
        OK(rocsparse_dcsrsv_analysis(handle, none, n, count, kind, values.device, start.device, column.device, analysis,
                                     rocsparse_analysis_policy_force, rocsparse_solve_policy_auto, buffer.device));
        OK(rocsparse_dcsrsv_solve(handle, none, n, count, &one, kind, values.device, start.device, column.device, analysis,
                                  y.device, solution.device, rocsparse_solve_policy_auto, buffer.device));
        solution.expect({x.host.begin(), x.host.begin() + n}, 1e-12, "csrsv " + name);

        OK(rocsparse_csr2csc_buffer_size(handle, n, n, count, start.device, column.device, rocsparse_action_numeric, &size));
        Array<char> room(size);
        Array<double> moved(count);
        Array<int> moved_rows(count), moved_starts(n + 1);
        OK(rocsparse_dcsr2csc(handle, n, n, count, values.device, start.device, column.device, moved.device, moved_rows.device,
                              moved_starts.device, rocsparse_action_numeric, rocsparse_index_base_zero, room.device));
        std::vector<Number> by_column;
        for (int j = 0; j < n; j++)
            for (int e = 0; e < count; e++)
                if (columns[e] == j) by_column.push_back(values[e]);
        moved.expect(by_column, 0, "csr2csc " + name);
    }
}

int main() {
    OK(rocsparse_create_handle(&handle));
    for (int n : {1, 67, 1001}) {
        check<float>("f32", n, rocsparse_scsrmv_analysis, rocsparse_scsrmv, rocsparse_scsrmm);
        check<double>("f64", n, rocsparse_dcsrmv_analysis, rocsparse_dcsrmv, rocsparse_dcsrmm);
    }
    OK(rocsparse_destroy_handle(handle));
    return report();
}
