/* Compiled as C and as C++. The header comes first, so it must stand alone, and may come twice. */
#include <npu.h>

#include "npu.h"

static const npu_tensor no_data = NPU_INIT(npu_tensor);

npu_status run_on_nothing(npu_job* job);
npu_status run_on_nothing(npu_job* job) {
  npu_tensor output = NPU_INIT(npu_tensor);
  npu_status status = npu_job_set_input(job, 0, &no_data);
  if (status == NPU_OK) status = npu_job_run(job, NPU_NO_TIMEOUT);
  return status == NPU_OK ? npu_job_get_output(job, 0, &output) : status;
}
