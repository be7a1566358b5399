/* connectors/files/identify.h: decides which known file a file that has been found is, by the rules in rotation.h. */
#pragma once

#include "connectors/files/known_files.h"

/* Rule 1, which settles most files without reading them. False leaves the file to the other rules. */
bool mr_identify_by_inode(mr_known_files *known, mr_unknown_file *found);

/* Applies all the rules to the update's unknown files. One that no rule identifies becomes a new known file. */
MR_MUST_USE bool mr_identify_unknown_files(mr_known_files *known, mr_error *err);
