#pragma once

#include "daemon/symbols/isa/derived-rule.h"
