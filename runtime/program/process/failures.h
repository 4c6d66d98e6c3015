/* What becomes of a program whose code cannot be specialized. */
#pragma once

/* `name` cannot be specialized. Under `always` or `forbid_compile` that ends the program, since
   neither a call nor a <<<>>> launch has a way to fail. Otherwise it is one warning for each
   reason. */
__attribute__((cold)) void pj_report_failure(const char *name, const char *reason);

/* `need` says why generic code will not do, and begins with a comma. */
__attribute__((cold, noreturn)) void pj_end_program(const char *name, const char *need,
                                                    const char *reason);
