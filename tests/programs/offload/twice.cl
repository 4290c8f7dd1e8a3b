__kernel void twice(__global float *y, int n) {
  __local float tile[64];
  int i = get_global_id(0), l = get_local_id(0); // @body
  float4 v = (float4)(i, 1, 2, 3);
  tile[l] = y[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (i < n) y[i] = tile[l] * v.z; // @store
}
