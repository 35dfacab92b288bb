#pragma once

#include "daemon/symbols/elf/go-table.h"
