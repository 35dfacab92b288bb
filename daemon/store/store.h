#pragma once

#include "daemon/store/database/store.h"
