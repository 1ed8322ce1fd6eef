/* What npu.h declares, so that a test can prove that it has left nothing out. */
#ifndef NPU_TESTS_DECLARATIONS_H
#define NPU_TESTS_DECLARATIONS_H

/* Notes that a function or a struct has been tested. */
void cover(const char* name);
/* Each fails unless all of its kind have been. */
void check_functions_are_covered(void);
void check_sized_structs_are_covered(void);

/* The text of a function's parameters, from just after the opening bracket. */
const char* parameters_of(const char* function);

#endif
