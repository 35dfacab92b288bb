/* renamer: runs before a question about the past. It looks for debug files of the stored builds that had none, has
 * symbol workers of its own read them, and stores the names. It has no capabilities, and parses no such file itself. */
#pragma once

int renamer_main(void);
