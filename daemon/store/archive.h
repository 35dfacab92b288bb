#pragma once

#include "daemon/store/loop/archive.h"
