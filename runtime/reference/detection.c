#include "runtime/reference/reference.h"

int rt_check_detection(const rt_job *job)
{
    return !job;
}

RT_ALWAYS(rt_choose_detection_reference, NULL)
