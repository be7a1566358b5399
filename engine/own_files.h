/* engine/own_files.h: refuses a pipeline whose file sources would read the files that it writes itself. */
#pragma once

#include "engine/pipeline.h"

/* The options' checkpoint is the one that the user gave. */
MR_MUST_USE bool mr_check_own_files_unread(const mr_plan *plan, const mr_pipeline_options *options, mr_error *err);
